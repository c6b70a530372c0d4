"""What was written against a version keeps working, and what was stored with it opens whole.

Each archive here was written by `write_archive.py` with the code of its version.
"""

import json
import runpy
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from dpsweep.cli.redraw import redraw
from dpsweep.cli.release import export_run, predict_file
from dpsweep.cli.share import share_results
from dpsweep.files import read_json
from dpsweep.privacy.entries import read_entries
from dpsweep.privacy.totals import total
from dpsweep.registry import OWN_KINDS, task_kind
from support.forked import run_by_snakemake
from support.studies import table, weights_of

HERE = Path(__file__).parent
WRITER = runpy.run_path(str(HERE / "write_archive.py"))
# For each export: its version, its format, its run, and the file that it labelled.
EXPORTS = {
    "classifier": ("0.1.0", 1, "private/runs/notes_tiny_lora_eps2_lr0.01_seed1", "test.csv"),
    "tagger": ("0.1.0", 1, "public/runs/pos_tiny_lstm-head_eps8_lr0.01_seed1", "sentences.txt"),
    "reader": ("0.1.0", 1, "public/runs/qa_tiny_last1_eps8_lr0.01_seed1", "qa.jsonl"),
    "format2": ("0.2.0", 2, *WRITER["EXPORTS"]["format2"]),
    "format3": ("0.2.0", 3, *WRITER["EXPORTS"]["format3"]),
}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Unpacks a version's archive into the current folder."""

    def unpacked(version):
        with tarfile.open(HERE / f"{version}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        for file in tmp_path.rglob("local.json"):
            file.write_text(file.read_text().replace(WRITER["PLACE"], str(tmp_path)))
        return tmp_path

    monkeypatch.chdir(tmp_path)
    return unpacked


def charges(stored, study):
    """The ledger's entries for the runs and the noisy scores of one study."""
    entries = read_entries(stored / "ledger")
    void = {entry.voids for entry in entries}
    return [entry for entry in entries if entry.study == study and entry.mechanisms and entry.id not in void]


def declare_labels(study, **changes):
    """The changelog's upgrade step, without which twenty people are too few to carry a label."""
    stated = yaml.safe_load(study.read_text()) | changes
    stated["tasks"][0] |= {"labels": ["routine", "urgent"], "public_labels": True}
    study.write_text(yaml.safe_dump(stated))


def predictions(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def assert_same_predictions(then, file):
    for old, new in zip(then, predictions(file), strict=True):
        assert new.get("confidence") == pytest.approx(old.get("confidence", new.get("confidence")), abs=1e-4)
        assert all(new[key] == old[key] for key in old.keys() - {"confidence"})


def assert_same_rows(before, after):
    """New columns and rows may come, but every old value stays."""
    numbers = [name for name in before if pd.api.types.is_float_dtype(before[name]) and name in ("value", "f1")]
    keys = [name for name in before if name not in numbers]
    both = before.merge(after, on=keys, how="left", suffixes=("", " now"), indicator=True)
    assert len(before) and (both["_merge"] == "both").all()
    for name in numbers:
        np.testing.assert_allclose(both[f"{name} now"], both[name], rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_commands_functions_and_study_keys_stay(unpack, version):
    then, now = read_json(unpack(version) / "interface.json"), WRITER["interface"]()
    assert len(then["commands"]) > 10 and len(then["study"]) > 200
    for command, options in then["commands"].items():
        assert options.keys() <= now["commands"][command].keys()
        assert {name for name, required in now["commands"][command].items() if required} <= {
            name for name, required in options.items() if required
        }
    for function, arguments in then["functions"].items():
        assert now["functions"][function][: len(arguments)] == arguments
    # Plug-ins add to these two choices, so the registry holds them and not the study's schema.
    metrics = {metric.name for kind in OWN_KINDS for metric in task_kind(kind).described}
    for key, choices in (
        ("/tasks/kind", OWN_KINDS),
        *((key, metrics) for key in [*now["study"]] if key.endswith("/metric")),
    ):
        now["study"] |= dict.fromkeys(f"{key}={choice}" for choice in choices)
    assert {key: now["study"].get(key, "gone") for key in then["study"]} == then["study"]


@pytest.mark.parametrize("version, study", [("0.1.0", "public"), ("0.2.0", "sweep")])
def test_a_results_folder_is_redrawn_with_the_same_numbers_and_columns(unpack, version, study):
    root = (stored := unpack(version)) / "results" / study
    before = {name: table(root, name) for name in ("scores", "classes", "baselines", "data")}
    redraw(root)
    for name, rows in before.items():
        assert_same_rows(rows, table(root, name))
    now = WRITER["table_columns"](root)
    for file, columns in read_json(stored / "interface.json")["tables"][study].items():
        assert set(columns) <= set(now[file]), file
    assert "what privacy cost" in (root / "report.html").read_text()


def test_a_results_folder_is_shared(unpack):
    stored = unpack("0.1.0")
    share_results(stored / "results/private", stored / "shared", 2)
    shared, own = (table(stored / root, "scores") for root in ("shared", "results/private"))
    both = own.merge(shared, on=["run", "split", "language", "metric"])
    # Five people were scored, so the scores are rounded to halves.
    assert len(both) == len(own) and (both["value_x"] - both["value_y"]).abs().max() <= 0.25


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_and_its_run_predict_as_they_did(unpack, name):
    version, form, run, file = EXPORTS[name]
    stored = unpack(version)
    assert read_json(stored / name / "dpsweep/model.json")["format"] == form
    export_run(f"results/{run}", stored / "anew", False)
    then = predictions(stored / f"{name}.jsonl")
    for number, model in enumerate((name, f"results/{run}", "anew")):
        predict_file(model, Path(file), [], output := stored / f"{number}.jsonl")
        assert_same_predictions(then, output)
    stated, now = (read_json(stored / model / "privacy.json") for model in (name, "anew"))
    del stated["protection"]["neighbours"], stated["protection"]["record"]  # Wording.
    assert now["epsilon"] == stated["epsilon"] and stated["protection"].items() <= now["protection"].items()
    assert now["all_runs"]["epsilon"] == pytest.approx(stated["all_runs"]["epsilon"], rel=1e-3)


def test_a_finished_study_takes_another_seed_with_nothing_retrained_or_charged_again(unpack):
    stored = unpack("0.1.0")
    study, root = stored / "private.yaml", stored / "results/private"
    weights, scores, (entry,) = weights_of(root), table(root, "scores"), read_entries(stored / "ledger")
    declare_labels(study, seeds=[1, 2])
    run_by_snakemake(study)
    assert weights.items() < weights_of(root).items() and len(weights_of(root)) == 2 * len(weights)
    assert_same_rows(scores, table(root, "scores"))
    entries = charges(stored, "private")
    assert entry in entries and len(entries) == 2
    assert table(root, "runs").groupby("seed")["older_code"].all().to_dict() == {1: True, 2: False}
    export_run(f"results/{EXPORTS['classifier'][2]}", stored / "anew", False)
    counted = read_json(root / "privacy/statement.json")["data_sets"][0]["ledger"]
    assert counted["runs"] == 2 and counted["epsilon"] == pytest.approx(total(entries, 1e-5).epsilon)


def test_a_secret_sweep_is_brought_up_to_date_with_nothing_retrained_or_charged_again(unpack):
    root = (stored := unpack("0.2.0")) / "results/sweep"
    weights, scores, (entry,) = weights_of(root), table(root, "scores"), charges(stored, "sweep")
    assert entry.format == 2
    run_by_snakemake(stored / "sweep.yaml")
    # The run without privacy is trained again, and on another CPU its last bits differ.
    (secret,) = (run for run in weights if "epsinf" not in run)
    assert weights_of(root)[secret] == weights[secret] and charges(stored, "sweep") == [entry]
    assert_same_rows(scores, table(root, "scores"))


def test_a_release_keeps_its_model_its_scores_and_its_epsilon(unpack):
    root = (stored := unpack("0.2.0")) / "results/released"
    model, weights, entries = root / "release/notes/model", weights_of(root), charges(stored, "released")
    stated = read_json(model / "privacy.json")
    run_by_snakemake(stored / "released.yaml")
    assert weights_of(root) == weights and charges(stored, "released") == entries and len(entries) == 2
    now = read_json(model / "privacy.json")
    assert now["epsilon"] == stated["epsilon"] <= 3 and now["scores"]["metrics"] == stated["scores"]["metrics"]
    predict_file(str(model), Path("sweep.csv"), [], stored / "now.jsonl")
    assert_same_predictions(predictions(stored / "released.jsonl"), stored / "now.jsonl")


def test_a_secret_run_that_was_interrupted_before_an_upgrade_is_charged_once(unpack):
    root = (stored := unpack("0.2.0")) / "results/stopped"
    assert len(charges(stored, "stopped")) == 1 and not weights_of(root)
    declare_labels(stored / "stopped.yaml")
    run_by_snakemake(stored / "stopped.yaml")
    (entry,), (run,) = charges(stored, "stopped"), root.glob("runs/*/train/run.json")
    assert read_json(run)["ledger_id"] == entry.id and read_json(run)["status"] == "done"
    assert read_json(root / "privacy/statement.json")["data_sets"][0]["ledger"]["epsilon"] == pytest.approx(2, abs=0.02)


def test_stored_checkpoints_give_the_same_influence(unpack):
    stored = unpack("0.1.0")
    root = stored / "results/public"
    weights, influence = weights_of(root), table(root, "influence")
    for file in root.glob("*/*/influence/provenance.json"):
        file.unlink()
    _, written = run_by_snakemake(stored / "public.yaml")
    assert any(folder.startswith("runs/") and folder.endswith("/influence") for folder in written)
    assert weights_of(root) == weights
    assert_same_rows(influence, table(root, "influence"))
