"""The models that `init` names, a start from a model's own head, and the score that entities are judged by."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
import yaml

from dpsweep.data import first_study
from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.models.store import Pretrained
from dpsweep.planning.graph import Graph
from dpsweep.registry import task_kind
from dpsweep.study.load import load_study
from dpsweep.study.settings import Training
from support import tiny
from support.studies import NLI, qa_task, run_here, table, write_study

ROWS = {
    "text": lambda n: {"text": f"text {n}", "label": "ab"[n % 2]},
    "pair": lambda n: {"text": f"text {n}", "text_pair": f"and {n}", "label": "ab"[n % 2]},
    "qa": lambda n: {"question": f"who {n}", "context": f"Ana {n}", "answers": {"text": ["Ana"], "answer_start": [0]}},
    "entities": lambda n: {"words": ["Ana", "Li", f"w{n}"], "tags": ["B-PER", "I-PER", "O"]},
}
MIXED = {"features": "mixed", "feature_length": 8, "head_start": "labels", "max_length": 16}


def first(folder, rows, **options):
    (folder / "rows.jsonl").write_text("\n".join(json.dumps(ROWS[rows](n)) for n in range(60)))
    return first_study.write_study(folder / "rows.jsonl", no_group=True, output=folder / "rows.yaml", **options)


@pytest.mark.parametrize(
    "rows, language, name, pairs",
    [
        ("text", None, "paraphrase-multilingual", None),
        ("text", "en-GB", "e5-small-v2", None),
        ("pair", "English", "cross-encoder/nli", None),
        ("pair", "de", "paraphrase-multilingual", "apart"),
        ("qa", None, "distilled-squad", None),
        ("qa", "hi", "xlm-roberta-base-squad2", None),
    ],
)
def test_the_model_follows_from_the_kind_and_the_declared_language(tmp_path, rows, language, name, pairs):
    study = yaml.safe_load(first(tmp_path, rows, language=language).read_text())
    assert name in study["models"][0]["name"] and study["training"].get("pairs") == pairs
    assert study["models"][0].get("head", False) == (rows == "qa")


def test_several_languages_are_refused_and_leave_no_study(tmp_path):
    with pytest.raises(UserError, match="one language"):
        first(tmp_path, "text", language="en,de")
    assert not (tmp_path / "rows.yaml").exists()


def test_entities_are_selected_and_shown_by_entity_f1(tmp_path, model):
    study = first(tmp_path, "entities", model=model, public_labels=True)
    stated = yaml.safe_load(study.read_text()) | {"epsilons": ["inf"], "seeds": [1], "references": False}
    study.write_text(yaml.safe_dump(stated | {"training": stated["training"] | {"steps": 2}}))
    root, _ = run_here(study)
    assert read_json(*root.glob("cells/*/select/selection.json"))["metric"] == "entity_f1"
    cost = (root / "tables/cost-rows.md").read_text().lower()
    assert 0 <= cost.find("entity f1") < (cost + "macro f1").find("macro f1")


def test_question_answering_starts_from_the_models_own_head(tmp_path, model):
    torch.manual_seed(1)
    theirs = transformers.AutoModelForQuestionAnswering.from_pretrained(model).eval()
    theirs.save_pretrained(base := tmp_path / "base")
    tiny.letter_tokenizer().save_pretrained(base)
    options = {"tasks": [qa_task(tmp_path)], "strategies": ["head"], "references": True}
    study = write_study(tmp_path, base, models=[{"name": str(base), "head": True}], **options)
    root, _ = run_here(study)
    setup = Graph(*load_study(study)).setups[0]
    pretrained = Pretrained(root / setup.fetched, setup.source, setup.study.compute.cache_dir)
    network = pretrained.network(task_kind("qa")(["answerable"]), "lora", Training(), seed=0)
    np.testing.assert_array_equal(network.head.weight.detach(), theirs.qa_outputs.weight.detach())
    assert "epsilon_0" in set(table(root, "baselines")["baseline"])
    with pytest.raises(UserError, match="no trained head"):
        run_here(write_study(tmp_path, model, models=[{"name": str(model), "head": True}], **options))


def test_a_mixed_head_shares_a_study_with_other_strategies_and_every_analysis(tmp_path, model):
    analyses = {"influence": {"tuples": 2, "test_examples": 2, "checkpoints": 1}, "audit": {"canaries": 100}}
    options = {"tasks": [NLI], "training": MIXED | {"pairs": "apart", "pooling": "mean", "balancing": 0.1}}
    root, _ = run_here(write_study(tmp_path, model, strategies=["head"], references=True, **options, **analyses))
    assert all(len(table(root, name)) for name in ("influence", "audit", "membership", "baselines"))
    assert not table(root, "notes")["note"].str.contains("length limit").any()
    root, made = run_here(write_study(tmp_path, model, strategies=["head", "last1"], **options, **analyses))
    assert not any("_head_" in folder and folder.endswith("/train") for folder in made)
    assert pd.Series(table(root, "notes")["note"]).str.contains("length limit for last1").any()


def test_a_mixed_head_takes_over_the_head_of_a_public_task(tmp_path, model):
    def task(name, languages, **more):
        return NLI | {"name": name, "languages": dict.fromkeys(("train", "validation", "test"), languages)} | more

    tasks = [task("public", ["en"], epsilons=["inf"]), task("own", ["ru"], warm_start="public", learning_rates=[1e-12])]
    root, _ = run_here(write_study(tmp_path, model, tasks=tasks, strategies=["head"], training=MIXED, references=True))
    losses = table(root, "scores").query("task == 'own' and metric == 'loss' and split == 'test'")["value"]
    start = table(root, "baselines").query("task == 'own' and baseline == 'epsilon_0' and split == 'test'")
    accuracy = table(root, "scores").query("task == 'own' and metric == 'accuracy' and split == 'test'")["value"]
    assert abs(losses.iloc[0] - np.log(3)) > 1e-4  # A head that started at zero would still be there.
    assert accuracy.iloc[0] == start.query("metric == 'accuracy'")["value"].iloc[0]
