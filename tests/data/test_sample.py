"""The bundled sample is well formed, aligned across languages and free of leaks between splits."""

from collections import defaultdict
from importlib.resources import files

import pytest

SAMPLE = files("dpsweep") / "data" / "sample"
POS_LANGUAGES = ["en", "es", "de", "ru", "fr"]
NLI_LANGUAGES = ["en", "es", "ru"]
SENTENCE_NUMBERS = {"train": range(1, 91), "validation": range(91, 111), "test": range(111, 131)}
PREMISE_COUNTS = {"train": 20, "validation": 5, "test": 5}
OPEN_TAGS = {"ADJ", "ADV", "INTJ", "NOUN", "PROPN", "VERB"}
CLOSED_TAGS = {"ADP", "AUX", "CCONJ", "DET", "NUM", "PART", "PRON", "SCONJ"}
UPOS = OPEN_TAGS | CLOSED_TAGS | {"PUNCT", "SYM", "X"}


def read_table(name):
    return [line.split("\t") for line in (SAMPLE / name).read_text(encoding="utf-8").splitlines()]


def read_sentences(language, *splits):
    """Pairs of the sent_id comment and the token rows."""
    sentences = []
    for split in splits:
        for row in read_table(f"pos/{language}-{split}.conllu"):
            if row[0].startswith("#"):
                sentences.append((row[0], []))
            elif row[0]:
                sentences[-1][1].append(row)
    return sentences


def written_form(rows):
    """The sentence without spaces, with contractions as they are written."""
    text, covered = "", 0
    for index, form, *_ in rows:
        last = int(index.split("-")[-1])
        if last > covered:
            text, covered = text + form, last
    return text


@pytest.mark.parametrize("language", POS_LANGUAGES)
def test_sentence_ids_align_across_languages(language):
    for split, numbers in SENTENCE_NUMBERS.items():
        comments = [comment for comment, _ in read_sentences(language, split)]
        assert comments == [f"# sent_id = s{number:03}" for number in numbers]


@pytest.mark.parametrize("language", POS_LANGUAGES)
def test_sentences_are_valid_conllu_with_universal_tags(language):
    for comment, rows in read_sentences(language, *SENTENCE_NUMBERS):
        assert all(len(row) == 10 and all(row) for row in rows), comment
        words = [row for row in rows if "-" not in row[0]]
        assert [int(word[0]) for word in words] == list(range(1, len(words) + 1)), comment
        assert {word[3] for word in words} <= UPOS, comment
        assert 5 <= sum(word[3] != "PUNCT" for word in words) <= 14, comment


@pytest.mark.parametrize("language", POS_LANGUAGES)
def test_held_out_tags_occur_in_training(language):
    def tags(*splits):
        return {row[3] for _, rows in read_sentences(language, *splits) for row in rows}

    assert tags("validation", "test") <= tags("train")


@pytest.mark.parametrize("language", POS_LANGUAGES)
def test_no_sentence_repeats_within_or_between_splits(language):
    texts = {written_form(rows).casefold() for _, rows in read_sentences(language, *SENTENCE_NUMBERS)}
    assert len(texts) == 130


@pytest.mark.parametrize("language", POS_LANGUAGES)
def test_parallel_text_is_the_held_out_sentences(language):
    header, *lines = read_table("parallel.tsv")
    assert header == POS_LANGUAGES
    held_out = [written_form(rows) for _, rows in read_sentences(language, "validation", "test")]
    assert [line[header.index(language)].replace(" ", "") for line in lines] == held_out


@pytest.mark.parametrize("language", NLI_LANGUAGES)
def test_each_premise_has_every_label_once_and_one_split(language):
    premises, hypotheses = set(), set()
    for split, count in PREMISE_COUNTS.items():
        labels = defaultdict(list)
        for premise, hypothesis, label in read_table(f"nli/{language}-{split}.tsv"):
            labels[premise].append(label)
            hypotheses.add(hypothesis)
        assert [sorted(found) for found in labels.values()] == [["contradiction", "entailment", "neutral"]] * count
        premises.update(labels)
    assert (len(premises), len(hypotheses)) == (30, 90)


@pytest.mark.parametrize("split", PREMISE_COUNTS)
def test_nli_rows_align_across_languages(split):
    en, es, ru = ([row[2] for row in read_table(f"nli/{language}-{split}.tsv")] for language in NLI_LANGUAGES)
    assert en == es == ru
