"""Weights and vectors go as soon as nothing needs them, and no table changes for it."""

import re

import pandas as pd
import pytest

from dpsweep.engine.execute import execute
from dpsweep.planning.graph import Graph
from dpsweep.study.load import load_study
from support.forked import run_by_snakemake
from support.studies import POS, pending, run_here, table, write_study

CORPUS = {"name": "sample", "sentences": 12}
ANALYSES = {
    "compression": {"layers": [1], "corpora": [CORPUS]},
    "retrieval_curve": {"corpus": CORPUS, "layer": 1},
    "influence": {"every": 2, "tuples": 2, "test_examples": 1, "candidates": 2},
}
GRID = {
    "tasks": [POS | ANALYSES],
    "learning_rates": [1e-9, 1e-3, 0.01, 0.03, 1e30],
    "selection": {"policy": "top_runs", "runs": 2},
}
DROPPING = {"compute": {"drop_analysed_weights": True}}


def large_files(root):
    return [file for file in root.glob("runs/*/*/*.safetensors") if file.name != "tracin.safetensors"]


def same_tables(root, other, names):
    for name in names:
        frames = [table(place, name).drop(columns="seconds_per_epoch", errors="ignore") for place in (root, other)]
        assert len(frames[0])
        pd.testing.assert_frame_equal(*frames)


def test_dropping_all_weights_changes_no_table_and_reruns_nothing(tmp_path_factory, model):
    kept, _ = run_here(write_study(tmp_path_factory.mktemp("kept"), model, **GRID))
    study = write_study(tmp_path_factory.mktemp("dropped"), model, **GRID, **DROPPING)
    run_by_snakemake(study)
    root = study.parent / "results/tiny"
    assert large_files(kept) and not large_files(root)
    same_tables(root, kept, ["runs", "scores", "compression", "retrieval_curves", "influence"])
    assert set(pending(study)) <= {"figures", "."}


def test_a_cell_never_holds_more_than_its_best_runs_and_the_one_in_hand(tmp_path, model):
    graph = Graph(*load_study(write_study(tmp_path, model, **GRID, **DROPPING)))
    root, held = tmp_path / graph.root, []

    def make(folder):
        for needed in graph.jobs[folder].needs:
            make(needed)
        execute(graph.jobs[folder], root)

    for name in graph.run_named:
        make(f"runs/{name}/sift")
        held.append(len(list(root.glob("runs/*/train/weights.safetensors"))))
        assert not list(root.glob("runs/*/train/pooled-*"))
    assert held == [1, 2, 2, 2, 2]


def test_the_run_that_another_task_starts_from_keeps_its_weights(tmp_path, model):
    private = POS | {"name": "later", "languages": POS["languages"] | {"train": ["es"]}, "warm_start": "pos"}
    root, _ = run_here(write_study(tmp_path, model, tasks=[POS | {"epsilons": ["inf"]}, private], **DROPPING))
    assert [file.parts[-3].split("_")[0] for file in large_files(root)] == ["pos"]


@pytest.mark.parametrize("strategy", ["head", "lstm-head"])
def test_a_frozen_encoder_has_the_pretrained_compression_without_embedding_again(tmp_path, model, strategy):
    task = POS | {"compression": ANALYSES["compression"]}
    study = write_study(tmp_path, model, tasks=[task], strategies=[strategy], seeds=[1, 2])
    root, made = run_here(study)
    assert not any(re.match("runs/.*/represent", folder) for folder in made)
    graph = Graph(*load_study(study))
    for part in ("represent", "measure"):  # As if the encoder had been trained.
        execute(graph.job_of(f"cells/pos_tiny_{strategy}_eps8/{part}"), root)
    rows = table(root, "compression").query("weights == 'fine-tuned'")
    assert rows["run"].nunique() == 2
    for run, own in rows.groupby("run"):
        embedded = pd.read_parquet(root / "runs" / run / "measure/compression.parquet")
        assert own["value"].tolist() == pytest.approx(embedded["value"].tolist())
