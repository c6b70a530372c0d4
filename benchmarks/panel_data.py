"""The panel's data sets, as plain files that a user might bring. Each is a seeded sample of public data."""

import csv
import gzip
import json
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Rows = tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True)
class DataSet:
    """`read` gives its training and its test rows. The recipe's constants were chosen on those that are `fitted`."""

    read: Callable[[Path], Rows]
    train: int | None
    test: int | None
    language: str
    fitted: bool

    def write(self, data: Path, folder: Path) -> None:
        """The validation rows are taken from the test rows' source, and choose nothing."""
        train, test = (rows.sample(frac=1, random_state=0) for rows in self.read(data))
        for split, rows in {
            "train": train[: self.train],
            "validation": test[:50],
            "test": test[50:][: self.test],
        }.items():
            rows.to_json(folder / f"{split}.jsonl", orient="records", lines=True, force_ascii=False)


def _table(path: Path, names: list[str], columns: list[int] | None = None, header: int | None = 0) -> pd.DataFrame:
    dialect = {} if ".csv" in path.suffixes else {"sep": "\t", "quoting": csv.QUOTE_NONE}
    return pd.read_csv(path, usecols=columns, header=header, dtype=str, **dialect).set_axis(names, axis=1)


def _tables(train: Path, test: Path, **how: Any) -> Rows:
    return _table(train, **how), _table(test, **how)


def _thinned(rows: pd.DataFrame, shares: dict[str, float]) -> pd.DataFrame:
    return rows[np.random.default_rng(0).random(len(rows)) < rows["label"].map(shares).fillna(1)]


def _one_in_ten(rows: pd.DataFrame, rare: str) -> pd.DataFrame:
    have = (rows["label"] == rare).sum()
    return _thinned(rows, {rare: (len(rows) - have) / 9 / have})


def _banking77(data: Path) -> Rows:
    return _tables(data / "banking77/train.csv.gz", data / "banking77/test.csv.gz", names=["text", "label"])


def _skewed_banking77(data: Path) -> Rows:
    """The class of rank r, in a seeded order, keeps a share 1.5 / sqrt(r) of its training rows."""
    train, test = _banking77(data)
    ranks = 1 + np.random.default_rng(0).permutation(train["label"].nunique())
    return _thinned(train, dict(zip(sorted(set(train["label"])), 1.5 / np.sqrt(ranks), strict=True))), test


def _counterfactual(data: Path) -> Rows:
    splits = ("train", "test", "valid")
    train, *others = (_table(data / f"counterfactual/EN_{split}.tsv.gz", ["text", "label"]) for split in splits)
    return train, pd.concat(others)


def _hausa(data: Path) -> Rows:
    """Both come from the training file, since the tweets of the test file were cleaned in another way."""
    rows = _table(data / "hausa/train.tsv.gz", ["text", "label"]).drop_duplicates("text")
    return rows[::2], rows[1::2]


def _e2e_facts(data: Path) -> Rows:
    """A description is labelled with the facts that it was written from. Those to test have other sets of facts."""
    rows = _table(data / "e2e/devset.csv.gz", ["facts", "text"]).drop_duplicates("text")
    facts = rows["facts"].str.findall(r"(eatType|food|area|familyFriendly|priceRange)\[(.*?)]")
    rows = rows.assign(labels=[[" ".join(fact) for fact in own] for own in facts])
    held_out = pd.factorize(rows["facts"])[0] % 4 == 0
    return rows.loc[~held_out, ["text", "labels"]], rows.loc[held_out, ["text", "labels"]]


def _sick(data: Path) -> Rows:
    files = data / "sick/SICK_train.txt.gz", data / "sick/SICK_test_annotated.txt.gz"
    return _tables(*files, names=["text", "text_pair", "label"], columns=[1, 2, 4])


def _xnli(data: Path) -> Rows:
    files = data / "xnli/dev-de.tsv.gz", data / "xnli/test-de.tsv.gz"
    return _tables(*files, names=["text", "text_pair", "label"], header=None)


def _snli(data: Path) -> Rows:
    """The development and test sets, since public models for this task were trained on the training set."""
    names = {"sentence1": "text", "sentence2": "text_pair", "gold_label": "label"}
    parts = (pd.read_json(data / f"snli/snli_1.0_{split}.jsonl.gz", lines=True) for split in ("dev", "test"))
    train, test = (rows[list(names)].rename(columns=names).query("label != '-'") for rows in parts)
    return train, test


def _rare_snli(data: Path) -> Rows:
    """Whether a hypothesis, read without its premise, is a contradiction."""
    train, test = (
        _one_in_ten(
            pd.DataFrame({"text": rows["text_pair"], "label": (rows["label"] == "contradiction").map(str)}), "True"
        )
        for rows in _snli(data)
    )
    return train, test


def _imdb(data: Path) -> Rows:
    with tarfile.open(data / "imdb/aclImdb_subset.tar.gz") as archive:
        found = [(file.name.split("/"), archive.extractfile(file)) for file in archive if file.name.count("/") == 3]
        rows = pd.DataFrame([(parts[1], text.read().decode(), parts[2]) for parts, text in found if text])
    rows = rows.set_axis(["split", "text", "label"], axis=1).set_index("split")
    return rows.loc[["train"]], rows.loc[["test"]]


def _medical(data: Path) -> Rows:
    names = pd.read_csv(data / "medical/medical_tc_labels.csv.gz", index_col=0)["condition_name"]
    rows = pd.read_csv(data / "medical/medical_tc_test.csv.gz").drop_duplicates("medical_abstract")
    rows = pd.DataFrame({"text": rows["medical_abstract"], "label": rows["condition_label"].map(names)})
    return rows[:2000], rows[2000:]


def _nlupp(data: Path) -> Rows:
    train, *others = (pd.read_json(data / f"nlupp/{s}.jsonl.gz", lines=True) for s in ("train", "validation", "test"))
    return train.rename(columns={"intents": "labels"}), pd.concat(others).rename(columns={"intents": "labels"})


def _squad(data: Path) -> Rows:
    """Half of the questions have no answer. The test questions are on other articles."""
    articles = json.loads(gzip.decompress((data / "squad2/dev-v2.0-16articles.json.gz").read_bytes()))["data"]
    train, test = (
        pd.json_normalize(part, ["paragraphs", "qas"], [["paragraphs", "context"]]).rename(
            columns={"paragraphs.context": "context"}
        )[["question", "context", "answers"]]
        for part in (articles[:12], articles[12:])
    )
    return train, test


def _sentences(path: Path, word: Callable[[list[str]], tuple[str, str] | None]) -> pd.DataFrame:
    blocks = gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")
    sentences = ([found for line in block.split("\n") if (found := word(line.split("\t")))] for block in blocks)
    return pd.DataFrame([dict(zip(("words", "tags"), zip(*words, strict=True), strict=True)) for words in sentences])


def _wikiann(data: Path) -> Rows:
    train, test = (
        _sentences(data / f"wikiann/{s}.gz", lambda cells: (cells[0][3:], cells[1])) for s in ("train", "test")
    )
    return train, test


def _treebanks(train: str, test: str) -> Callable[[Path], Rows]:
    def word(cells: list[str]) -> tuple[str, str] | None:
        return (cells[1], cells[3]) if cells[0].isdigit() else None

    def read(data: Path) -> Rows:
        return _sentences(data / f"ud/UD_{train}.conllu.gz", word), _sentences(data / f"ud/UD_{test}.conllu.gz", word)

    return read


PANEL = {
    "banking77": DataSet(_banking77, None, 1500, "en", fitted=True),
    "banking77-skewed": DataSet(_skewed_banking77, None, 1500, "en", fitted=True),
    "counterfactual": DataSet(_counterfactual, None, None, "en", fitted=True),
    "hausa": DataSet(_hausa, 3200, 800, "ha", fitted=True),
    "imdb": DataSet(_imdb, 800, 400, "en", fitted=True),
    "nlupp": DataSet(_nlupp, None, None, "en", fitted=True),
    "sick": DataSet(_sick, None, 800, "en", fitted=True),
    "squad2": DataSet(_squad, 600, 200, "en", fitted=True),
    "wikiann": DataSet(_wikiann, 3000, 1200, "en", fitted=True),
    "e2e-facts": DataSet(_e2e_facts, 1500, 400, "en", fitted=False),
    "german-pos": DataSet(_treebanks("German-GSD/de_gsd-ud-test", "German-PUD/de_pud-ud-test"), None, 300, "de", False),
    "gum-pos": DataSet(_treebanks("English-GUM/en_gum-ud-train", "English-GUM/en_gum-ud-test"), 1500, 500, "en", False),
    "medical": DataSet(_medical, 600, 300, "en", fitted=False),
    "snli": DataSet(_snli, 2400, 600, "en", fitted=False),
    "snli-rare": DataSet(_rare_snli, 3000, 1500, "en", fitted=False),
    "xnli-german": DataSet(_xnli, 1500, 500, "de", fitted=False),
}
