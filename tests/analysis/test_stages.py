"""Compression, influence and fairness, from a study file to the tables."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.numpy import load_file

from dpsweep.files import read_json
from dpsweep.metrics import influence_uniformity, isoscore, linear_cka, retrieval_precision, rsa
from dpsweep.study.load import workflow_root
from dpsweep.tasks.inputs import Inputs
from support import loop
from support.studies import run_here, table, write_study
from support.tiny import case

SAMPLE = workflow_root() / "workflow" / "dpsweep" / "data" / "sample"


def test_theorem_2_identical_languages_are_perfectly_compressed_uniform_and_fair(tmp_path, model):
    shutil.copy(SAMPLE / "nli" / "en-train.tsv", tmp_path / "rows.tsv")
    rows = pd.read_csv(tmp_path / "rows.tsv", sep="\t", names=["text", "text_pair", "label"], quoting=3).head(12)
    rows.assign(tuple=rows.index).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "lines.txt").write_text("\n".join(rows["text_pair"]))
    files, lines = (dict.fromkeys(("aa", "bb", "cc"), name) for name in ("rows.csv", "lines.txt"))
    task = {"name": "same", "kind": "classification", "data": {"train": files, "validation": files}}
    study = write_study(
        tmp_path,
        model,
        tasks=[task | {"columns": {"translation": "tuple"}}],
        learning_rates=[0.1],
        compression={"layers": [0, 2], "corpora": [{"name": "own", "files": lines}]},
        influence={"every": 2, "tuples": 5},
    )
    root, _ = run_here(study)
    compression = table(root, "compression").query("metric != 'isoscore'")
    assert set(compression["weights"]) == {"fine-tuned", "pretrained", "random"}
    np.testing.assert_allclose(compression["value"], 1, atol=1e-6)
    influence = table(root, "influence").set_index("metric")["value"]
    assert (influence["infu"], influence["infu_cosine"]) == pytest.approx((1, 1), abs=1e-6)
    assert table(root, "fairness").set_index("measure")["value"]["loss_variance"] == pytest.approx(0, abs=1e-10)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory, model):
    corpus = {"name": "sample", "sentences": 20}
    analyses = {
        "compression": {"layers": [0, 1], "corpora": [corpus]},
        "retrieval_curve": {"corpus": corpus, "layer": 1},
        "influence": {"checkpoints": 2, "every": 2, "tuples": 12, "test_ids": [], "test_examples": 6, "top": 2},
    }
    return run_here(write_study(tmp_path_factory.mktemp("analysed"), model, training={"steps": 7}, **analyses))[0]


def test_compression_equals_the_formulas_on_transformers_hidden_states(analysed, model):
    pairs = pd.read_parquet(analysed / "corpora" / "pos_tiny" / "corpus-sample" / "pairs.parquet")
    hub, tokenizer = transformers.AutoModel.from_pretrained(model), transformers.AutoTokenizer.from_pretrained(model)

    @torch.no_grad()
    def subwords(text):
        ids = tokenizer(text, truncation=True, max_length=128, return_tensors="pt")["input_ids"]
        return hub(ids, output_hidden_states=True).hidden_states[1][0, 1:-1].numpy()

    a, b = ([subwords(text) for text in pairs[side]] for side in ("text_a", "text_b"))
    x, y = (np.stack([each.mean(0) for each in side]) for side in (a, b))
    ours = table(analysed, "compression").query("weights == 'pretrained' and layer == 1").set_index("metric")["value"]
    expected = {"precision_at_10": retrieval_precision(x, y, 10), "cka": linear_cka(x, y), "rsa": rsa(x, y)}
    expected["isoscore"] = isoscore(np.concatenate(a + b))
    assert ours[list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_the_retrieval_curve_runs_from_the_pretrained_model_to_the_trained_one(analysed):
    curve = table(analysed, "retrieval_curves").query("metric == 'precision_at_10'").set_index("step")["value"]
    ends = (
        table(analysed, "compression").query("metric == 'precision_at_10' and layer == 1").set_index("weights")["value"]
    )
    assert (curve[0], curve[7]) == (ends["pretrained"], ends["fine-tuned"])


def test_influence_sums_explicit_products_over_checkpoints_times_their_rates(analysed):
    (run,) = (analysed / "runs").iterdir()
    rates = read_json(run / "train" / "run.json")["checkpoints"]
    assert rates == pytest.approx({"4": 0.01 * 4 / 7, "6": 0.01 * 2 / 7})
    built = case(positions=514)
    built.network.head = torch.nn.Linear(16, 17).double()
    within = across = 0
    for step, rate in rates.items():
        weights = load_file(run / "train" / f"checkpoint-{step}.safetensors")
        built.network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        gradients = {}
        for split in ("train", "test"):
            built.inputs = Inputs.load(analysed / "encoded" / "pos_tiny" / split)
            gradients[split] = loop.record_gradients(built).numpy()
        within = within + rate * gradients["train"] @ gradients["train"].T
        across = across + rate * gradients["test"] @ gradients["train"].T
    ours = table(analysed, "influence").set_index("metric")["value"]
    tuples = [within[np.ix_([row, row + 12], [row, row + 12])] for row in range(12)]
    assert 1 - ours["infu"] == pytest.approx(1 - np.mean([influence_uniformity(each) for each in tuples]), rel=1e-3)
    top = np.sort(across)[:, :-3:-1]
    assert ours["influence_margin"] == pytest.approx(np.log(top[:, 0] / top[:, 1]).mean(), rel=1e-3)
    examples = table(analysed, "influential_examples")
    np.testing.assert_allclose(examples["influence"], top.ravel(), rtol=1e-4)
    train = pd.read_parquet(analysed / "data" / "pos" / "train" / "examples.parquet")
    assert examples["train_text"][0] == " ".join(train["words"][across[0].argmax()])
