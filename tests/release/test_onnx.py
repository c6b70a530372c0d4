"""A mixed head's export gives the answers of `predict` through the card's snippet, and other loaders refuse it."""

import json

import pandas as pd
import pytest
import transformers

from dpsweep.exports.stored import load_model
from release.test_export import exported
from release.test_loaders import run_card
from support.families import save_family
from support.studies import NLI, write_study

MIXED = {"features": "mixed", "feature_length": 8, "centring": 0.1, "head_start": "labels", "max_length": 24}
TEXTS = ["A text to label.", "no", "[SEP] is only text, and this one is long enough to take three windows", "Да 北京"]


def own_task(folder, kind, rows):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = dict.fromkeys(("train", "validation", "test"), "rows.jsonl")
    return {"name": "own", "kind": kind, "data": data}


def export_of(folder, base, task, **training):
    models = [{"name": str(base), "prefix": "q`: "}]
    study = write_study(folder, base, models=models, tasks=[task], strategies=["head"], training=MIXED | training)
    return exported(study)[0]


@pytest.mark.parametrize("family, pairs", [("bert", "joint"), ("xlm-roberta", "apart"), ("modernbert", "joint")])
def test_the_card_classifies_texts_and_pairs_as_predict_does(tmp_path, model, family, pairs):
    base = model if family == "bert" else save_family(tmp_path / "base", family)
    folder = export_of(tmp_path, base, NLI, pairs=pairs, balancing=0.1)
    examples = pd.DataFrame({"text": TEXTS * 2, "text_pair": [None] * 4 + TEXTS[::-1]}, dtype=object)
    ours, card = load_model(folder).label(examples), run_card(folder)
    for texts, row in zip(examples.itertuples(index=False), ours.itertuples(), strict=True):
        assert card["predict"](*texts) == row.prediction
        odds = card["np"].exp(card["logits"](*texts))
        assert odds.max() / odds.sum() == pytest.approx(row.confidence, abs=1e-4)
    assert ours["confidence"].nunique() == len(ours)
    assert str(tmp_path).encode() not in (folder / "model.onnx").read_bytes()


def test_the_card_gives_several_labels_and_other_libraries_refuse_the_folder(tmp_path, model):
    from sentence_transformers import SentenceTransformer

    rows = [{"text": f"text {n}", "labels": ["a", "b", "c"][: n % 4]} for n in range(12)]
    folder = export_of(tmp_path, model, own_task(tmp_path, "multilabel", rows), balancing=0.1)
    ours = load_model(folder).label(pd.DataFrame({"text": TEXTS, "text_pair": None}))
    assert list(map(run_card(folder)["predict"], TEXTS)) == ours["prediction"].tolist()
    for load in (lambda name: transformers.pipeline("text-classification", name), SentenceTransformer):
        with pytest.raises((ValueError, OSError)):
            load(str(folder))


def test_the_card_tags_entities_as_predict_does(tmp_path, model):
    rows = [{"words": ["Ana", "Li", "sees", f"Rome{n}"], "tags": ["B-PER", "I-PER", "O", "B-LOC"]} for n in range(12)]
    folder = export_of(tmp_path, model, own_task(tmp_path, "tagging", rows), valid_tags=True)
    sentences = [text.split() for text in TEXTS] + [["\u200b", "x" * 40, "Li"]]
    ours, card = load_model(folder).label(pd.DataFrame({"words": sentences}))["prediction"].tolist(), run_card(folder)
    assert list(map(card["predict"], sentences)) == ours
    assert ours != [[card["labels"][best] for best in card["logits"](words).argmax(1)] for words in sentences]
