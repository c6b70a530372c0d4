"""SHA-256 of the files of pinned releases, by file name. Other files have no known checksum."""

SHA256 = {
    "ar_pud-ud-test.conllu": "51745562e7a6bc7110264b4a47f433cc2d4183cffed6127fb0ceeffb33c22068",
    "banking77-test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
    "banking77-train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    "de_gsd-ud-test.conllu": "1f04a5a571ef31b7b739d1cdb05ceb2db782c4ad9bbf46672f608caccf349403",
    "de_pud-ud-test.conllu": "8a98a1318e68dfd6fae8ac1b187903df0853a44a38411a7609af4db4668d47ec",
    "en-ud-dev.conllu": "010b22826b2926e5c3091cc0246daccdcfe5f6665e9cf40f5ce5e8f2b0ab7f50",
    "en-ud-test.conllu": "5c9980e65be98c7013791c018d9289f94269d5c42be9e81aa9bbdee9bc8b9298",
    "en-ud-train.conllu": "7773e8cb4afde0196d9c70a460b44e90d31287a4bb02c810d61541a9dd3aa418",
    "en_gum-ud-dev.conllu": "d2a0b2b48bcfe9784e525901696ca71bc442551cc1f3304ae7532d2d7da7e5ee",
    "en_gum-ud-test.conllu": "c2d28aa266b8b01efbe9da483d55f3c741d28fc1638c78526cb7314ef0ea6315",
    "en_gum-ud-train.conllu": "6fbb2dcb2dbd845a8efaa25b7cdeeab7c0a815f5f8722c69296c6140170888cf",
    "es_gsd-ud-test.conllu": "9f973b4f6d959af121de6d5b99e727f2f5ef7ff44171f904271137997d737f8d",
    "es_pud-ud-test.conllu": "e02a6cd96fc1fa71b663b442da3b447296ee6ddcb75d3a69d9da4d595603ca8b",
    "fr_pud-ud-test.conllu": "2dbfa3caac521a66bb51bd6cf158337c3e8661bf60ce574986d15f28d03d633a",
    "hi_pud-ud-test.conllu": "43646a1a49ad76206c7604eea179823e46d5a9163a13384a5faf87e0a7b631ef",
    "id_gsd-ud-test.conllu": "9e8e634c65f2ffaec047e548354b7c9c774e0fe4588a57ddc2d18ae09d1424f1",
    "id_pud-ud-test.conllu": "348ea5d9f531a8f8585ceb04359a6687fadbf75abad9556a606dd85846c117bf",
    "it_pud-ud-test.conllu": "8612f1c216eda8ede799770b65b33e9c13cfcf774275172f03fcd26204b0e170",
    "ko_kaist-ud-test.conllu": "6c18d9c8c415f760e89bf2f90fe47b8dda3dc469de7fbda9438387e8320befab",
    "ko_pud-ud-test.conllu": "090b42006f7a94367f441cca1ba27d77f37636d549c801e954ee2d82e29b3cd6",
    "pt_pud-ud-test.conllu": "f44fd6fb480f99d7f639be4c059eb7d3f4cb7c368597ba9b0ec57c8c30cdbde6",
    "ru_pud-ud-test.conllu": "a00d82de65e61ed3f91df66037d3a9f97563e79de63f0e712397618b0825d4a9",
    "th_pud-ud-test.conllu": "278d1f6c6f2c2f0af7f87d8cfa31c5f6c28137a271ac8d98489616a5fd92822b",
    "tr_pud-ud-test.conllu": "169616e7bbb545fcd5ae8486876b33599d80d55918388251a32610f8ccfd6273",
    "zh_pud-ud-test.conllu": "c87cec317f6bc27ef9e741763c8dd7e47d9d36d0b879c8175a0c49b06ffa5a7c",
    "newstest2019-ref.arb.txt": "d271c8645933421f760eba8ed8cc1ceaaa052f917d9c2839b8abb27e0ded71e6",
    "newstest2019-ref.bul.txt": "9497942b166d7d98ad589b16ae9f8af26c093fcd100bcd59331a66f5dbf1b67a",
    "newstest2019-ref.deu.txt": "259d7406a07b63e6b5b9c4a22fb76b85e2578a3fa0a4e541a50f4f7348e5c1b2",
    "newstest2019-ref.ell.txt": "cd9c8eda1b54f4b504b33769db7e56e26ba9ae768a64e13e0eef02a9ee9867fc",
    "newstest2019-ref.fra.txt": "1dd80d337f6a75c6ed579a95f09ca9b85d87d6e488d0a428c5f89cca99553136",
    "newstest2019-ref.hin.txt": "10d612b3960dc1f90d297aff7e3c6d39e6eb7221b912cef0c053d9f510e41bbc",
    "newstest2019-ref.ita.txt": "e568982e6249a11a7ada13d5b00fe65ca722479e0399a7a761a905f340dd04d2",
    "newstest2019-ref.jpn.txt": "4debd275d04414b71c95bad5f68e7275174e32a4ed33ece1b9a43a227aea2fca",
    "newstest2019-ref.por.txt": "ad2b8c2d91be6a17f9c0df0dd25e358b8de6168212b4bbc9718ea41c4df9ecd8",
    "newstest2019-ref.rus.txt": "a7e3601298b0368659a5c006c52809cf6792e02eb94bde9b9693333278d85732",
    "newstest2019-ref.spa.txt": "0ad8129e5ce0bea86ba7e0ea0db0504d6626b8a4d2a7cf4c44b7791c70e99b84",
    "newstest2019-ref.swa.txt": "076cec7296ec0d458d4762ddcffcd1d79ce2e7d8ee641467977d0b9f4ec95e8d",
    "newstest2019-ref.tha.txt": "45a57c4f9fdbae282eb2c94821535ae3c88b09186a23c5506eb0907ba429d6a5",
    "newstest2019-ref.tur.txt": "bd0c3978cb7d283ee5f8834d90a32fe2ffd0c71e4b133c677cff259d07a70ea9",
    "newstest2019-ref.urd.txt": "e069058861f5f285c159dbdcf9c40a75fcf897ab4191ca3fadbdd815048f5abe",
    "newstest2019-ref.vie.txt": "dd5d16cf246da57f5ccb7490ae13b8df428e7cb53e17fa04552406d657abfe3c",
    "newstest2019-ref.zho-CN.txt": "8bcd6f0868d33f26c8da12f55a82f66088a7b60a5f7b0b1a99dcec51daa8054a",
    "newstest2019-src.eng.txt": "389e8f5796c66db4f646dfad33e1ec622d74767af5ef112b42a1f2cd814df3cc",
}

OTHER_RELEASES = {
    "33a41e4a3f58d07663e178dbe5ec156453da44f1b19aa2017ad0718c3b5f398a": (
        "UD 2.5, with the same sentences and an older word segmentation"
    )
}
