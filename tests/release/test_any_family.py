"""Other families through the whole pipeline: every analysis, the export, and `predict`."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from dpsweep.cli.release import export_run, predict_file
from dpsweep.data.sources.storage import SAMPLE
from support.families import FAMILIES, save_family
from support.studies import NLI, POS, qa_task, run_here, table, write_study

TRAINING_ONLY = ("select", "score", "tabulate", "plot", "report")
CLASSES = {
    "nli": transformers.AutoModelForSequenceClassification,
    "pos": transformers.AutoModelForTokenClassification,
    "qa": transformers.AutoModelForQuestionAnswering,
}


def exported(root, task, folder):
    (run,) = root.glob(f"runs/{task}_*")
    export_run(str(run), folder, allow_unprotected=True)
    return run


def predicted(model, file, output):
    predict_file(str(model), file, [], output)
    return [json.loads(line) for line in output.read_text().splitlines()]


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_alone_loads_each_export_and_predicts_as_the_run_did(tmp_path, family):
    model = save_family(tmp_path / "model", family)
    tasks = [NLI | {"strategies": ["lora"]}, POS | {"strategies": ["last2"]}, qa_task(tmp_path)]
    root, _ = run_here(write_study(tmp_path, model, tasks=tasks), skip=TRAINING_ONLY)
    files = {"nli": SAMPLE / "nli/en-test.tsv", "pos": SAMPLE / "pos/es-test.conllu", "qa": tmp_path / "qa.jsonl"}
    for task, loader in CLASSES.items():
        run = exported(root, task, folder := tmp_path / task)
        assert f"model = {loader.__name__}.from_pretrained" in (folder / "README.md").read_text()
        from_run, from_export = (
            predicted(each, files[task], tmp_path / f"{task}{n}.jsonl") for n, each in enumerate((run, folder))
        )
        assert [row["prediction"] for row in from_export] == [row["prediction"] for row in from_run]
    (run,) = root.glob("runs/nli_*")
    examples = pd.read_parquet(root / "data/nli/test/examples.parquet")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "nli")
    given = tokenizer(
        examples["text"].tolist(), examples["text_pair"].tolist(), truncation=True, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        theirs = CLASSES["nli"].from_pretrained(tmp_path / "nli")(**given).logits.softmax(1)
    ours = np.stack(pd.read_parquet(run / "evaluate/predictions.parquet")["probabilities"])
    np.testing.assert_allclose(theirs, ours, atol=2e-4)


@pytest.mark.parametrize("family, strategy", [("modernbert", "head"), ("llama", "lstm-head")])
def test_a_mean_over_cached_features_or_a_bilstm_is_exported_too(tmp_path, family, strategy):
    training = {"pooling": "mean", "feature_length": 8, "centring": 0.1, "head_start": "labels"}
    study = write_study(
        tmp_path, save_family(tmp_path / "model", family), tasks=[NLI], strategies=[strategy], training=training
    )
    run = exported(run_here(study, skip=TRAINING_ONLY)[0], "nli", tmp_path / "export")
    from_run, from_export = (
        [row["confidence"] for row in predicted(each, SAMPLE / "nli/en-test.tsv", tmp_path / f"{n}.jsonl")]
        for n, each in enumerate((run, tmp_path / "export"))
    )
    np.testing.assert_allclose(from_export, from_run, atol=1e-4)


@pytest.mark.parametrize("family", ["deberta-v2", "gpt2"])
def test_every_analysis_runs(tmp_path, family):
    corpus = {"name": "sample", "sentences": 12}
    analyses = {
        "compression": {"layers": [0, 2], "corpora": [corpus]},
        "retrieval_curve": {"corpus": corpus, "layer": 3},
        "alignment": {"corpus": corpus, "layer": 2, "pairs": 4},
        "influence": {"tuples": 2, "test_examples": 1, "candidates": 4, "checkpoints": 1},
        "audit": {"canaries": 100, "records": 4},
        "references": True,
    }
    task = POS | {"languages": {"train": ["en", "es"], "validation": ["de", "fr"], "test": ["es"]}}
    study = write_study(
        tmp_path, save_family(tmp_path / "model", family), tasks=[task], training={"steps": 2}, **analyses
    )
    root, _ = run_here(study)
    for name in ("compression", "retrieval_curves", "influence", "membership", "fairness"):
        assert np.isfinite(table(root, name)["value"]).any(), name
    assert set(table(root, "compression")["weights"]) == {"fine-tuned", "pretrained", "random"}
    assert table(root, "audit").eval("lower_bound <= claimed_epsilon").item()


def test_a_warm_start_carries_a_stock_encoder_over(tmp_path):
    tasks = [POS | {"epsilons": ["inf"], "strategies": ["lora"]}, NLI | {"warm_start": "pos", "strategies": ["head"]}]
    root, _ = run_here(
        write_study(tmp_path, save_family(tmp_path / "model", "gpt2"), tasks=tasks), skip=TRAINING_ONLY[1:]
    )
    for task in ("pos", "nli"):
        exported(root, task, tmp_path / task)
    public, private, before = (
        transformers.AutoModel.from_pretrained(tmp_path / each) for each in ("pos", "nli", "model")
    )
    torch.testing.assert_close(private.state_dict(), public.state_dict())
    assert not torch.equal(private.h[0].attn.c_attn.weight, before.h[0].attn.c_attn.weight)
