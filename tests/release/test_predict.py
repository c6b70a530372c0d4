"""`predict` gives a confidence, keeps the file's columns, and scores a file that has labels."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
import torch
import transformers

from dpsweep.cli.release import predict_file
from release.test_export import exported, scored
from support.notes import private_study
from support.studies import NLI, POS, qa_task, write_study
from support.tiny import RECIPE, save_model

PLAIN = {"epsilons": ["inf"]}


def test_a_labelled_file_is_scored_and_keeps_its_columns(tmp_path, model, capsys):
    folder, _ = exported(private_study(tmp_path, model))
    labels = ["routine", "urgent", "", "unheard of", "urgent", "routine"]
    given = pd.DataFrame({"prediction": "mine", "text": [f"note {i} hurts" for i in range(6)], "label": labels})
    given.to_csv(tmp_path / "new.csv", index=False)
    predict_file(str(folder), tmp_path / "new.csv", [], tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert [*found] == ["line", "text", "prediction", "confidence", "prediction (input)", "label"]
    assert found["label"].tolist() == labels and set(found["prediction (input)"]) == {"mine"}
    classify = transformers.pipeline("text-classification", folder)
    assert found["confidence"].tolist() == pytest.approx([each["score"] for each in classify([*given["text"]])])
    known = found[found["label"] != ""]
    accuracy = sklearn.metrics.accuracy_score(known["label"], known["prediction"])
    f1 = sklearn.metrics.f1_score(known["label"], known["prediction"], average="macro")
    said = capsys.readouterr().err
    assert f"On the 5 rows with labels: accuracy {accuracy:.1%}, macro F1 {f1:.1%}." in said and "'unheard of'" in said


@pytest.mark.parametrize(("kind", "metric"), [("pos", "accuracy"), ("qa", "token F1")])
def test_tags_and_answers_are_scored_as_in_the_study(tmp_path, model, capsys, kind, metric):
    folder, run = exported(write_study(tmp_path, model, tasks=[qa_task(tmp_path) if kind == "qa" else POS], **PLAIN))
    examples, predictions = scored(run)
    file = tmp_path / "qa.jsonl"
    if kind == "pos":
        examples[["words", "tags"]].to_json(file, orient="records", lines=True)
    for name in ("out.csv", "out.jsonl"):
        predict_file(str(folder), file, [], tmp_path / name)
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    np.testing.assert_allclose(
        np.hstack([row["confidence"] for row in rows]), np.hstack(predictions["confidence"]), 1e-4
    )
    said = capsys.readouterr().err
    assert f"On the {len(examples)} rows with labels: {metric} " in said
    if kind == "pos":
        assert f"accuracy {np.mean(np.hstack(examples['tags']) == np.hstack(predictions['prediction'])):.1%}" in said


@pytest.mark.parametrize(
    ("family", "strategy", "training"),
    [("bert", "head", RECIPE | {"centring": 0.1}), ("xlm-roberta", "lora", {"pooling": "mean"})],
)
def test_sentence_transformers_alone_gives_the_stored_probabilities(tmp_path, family, strategy, training):
    from sentence_transformers import SentenceTransformer

    models = [{"name": str(save_model(tmp_path / "base", family)), "label": "tiny", "layers": 1}]
    settings = {"models": models, "strategies": [strategy], "training": training | {"max_length": 30}}
    folder, run = exported(write_study(tmp_path, None, tasks=[NLI], **settings))
    examples, predictions = scored(run)
    pairs = examples[["text", "text_pair"]].to_numpy().tolist()
    logits = SentenceTransformer(str(folder)).encode(pairs, convert_to_tensor=True)
    np.testing.assert_allclose(logits.softmax(1), np.stack(predictions["probabilities"]), atol=1e-5)
    labels = transformers.AutoConfig.from_pretrained(folder).id2label
    assert [labels[best] for best in logits.argmax(1).tolist()] == predictions["prediction"].tolist()


def test_a_centred_tagger_loads_in_transformers_with_the_stored_probabilities(tmp_path, model):
    training = {"feature_length": 8, "centring": 0.1, "head_start": "labels", "max_length": 200}
    folder, run = exported(write_study(tmp_path, model, strategies=["head"], training=training))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tagger, (examples, predictions) = transformers.AutoModelForTokenClassification.from_pretrained(folder), scored(run)
    for words, probabilities in zip(examples["words"], predictions["probabilities"], strict=True):
        given = tokenizer(list(words), is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            logits = tagger(**given).logits[0, [given.word_to_tokens(i).start for i in range(len(words))]]
        np.testing.assert_allclose(logits.softmax(1), np.stack(probabilities), atol=1e-5)
