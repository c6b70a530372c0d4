"""Each paper's claims and published figures, and how a study is held against them."""
