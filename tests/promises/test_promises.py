"""What was written against a release keeps working, and what was stored with it opens whole.

Each archive here was written by `write_release.py` with the code of its release.
"""

import json
import pkgutil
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
from dpsweep.privacy.ledger import read_entries, total
from dpsweep.registry import OWN_KINDS, task_kind
from support.forked import run_by_snakemake
from support.studies import table, weights_of

HERE = Path(__file__).parent
WRITER = runpy.run_path(str(HERE / "write_release.py"))
EXPORTS = WRITER["EXPORTS"]


@pytest.fixture(params=sorted(HERE.glob("*.tar.xz")), ids=lambda archive: archive.name.partition(".")[0])
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    for file in tmp_path.rglob("local.json"):
        file.write_text(file.read_text().replace(WRITER["PLACE"], str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def predictions(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def assert_same_rows(before, after):
    """New columns and rows may come, but every old value stays."""
    numbers = [name for name in before if pd.api.types.is_float_dtype(before[name]) and name in ("value", "f1")]
    keys = [name for name in before if name not in numbers]
    both = before.merge(after, on=keys, how="left", suffixes=("", " now"), indicator=True)
    assert len(before) and (both["_merge"] == "both").all()
    for name in numbers:
        np.testing.assert_allclose(both[f"{name} now"], both[name], rtol=1e-4, atol=1e-7)


def test_commands_functions_and_study_keys_stay(stored):
    then, now = read_json(stored / "interface.json"), WRITER["interface"]()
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


@pytest.mark.parametrize("study", ["private", "public"])
def test_a_results_folder_is_redrawn_with_the_same_numbers_and_columns(stored, study):
    root = stored / "results" / study
    before = {name: table(root, name) for name in ("scores", "classes", "baselines", "data")}
    redraw(root)
    for name, rows in before.items():
        assert_same_rows(rows, table(root, name))
    now = WRITER["table_columns"](root)
    for file, columns in read_json(stored / "interface.json")["tables"][study].items():
        assert set(columns) <= set(now[file]), file
    assert "what privacy cost" in (root / "report.html").read_text()


def test_a_results_folder_is_shared(stored):
    share_results(stored / "results/private", stored / "shared", 2)
    assert_same_rows(table(stored / "shared", "scores"), table(stored / "results/private", "scores"))


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_and_its_run_predict_as_they_did(stored, name):
    run, file = EXPORTS[name]
    export_run(f"results/{run}", stored / "anew", False)
    then = predictions(stored / f"{name}.jsonl")
    for number, model in enumerate((name, f"results/{run}", "anew")):
        predict_file(model, Path(file), [], output := stored / f"{number}.jsonl")
        assert [{key: row[key] for key in then[0]} for row in predictions(output)] == then
    stated, now = (read_json(stored / each / "privacy.json") for each in (name, "anew"))
    assert now["epsilon"] == stated["epsilon"] and stated["protection"].items() <= now["protection"].items()
    assert now["all_runs"]["epsilon"] == pytest.approx(stated["all_runs"]["epsilon"], rel=1e-3)


def test_a_finished_study_takes_another_seed_with_nothing_retrained_or_charged_again(stored):
    study, root = stored / "private.yaml", stored / "results/private"
    weights, scores, (entry,) = weights_of(root), table(root, "scores"), read_entries(stored / "ledger")
    study.write_text(yaml.safe_dump(yaml.safe_load(study.read_text()) | {"seeds": [1, 2]}))
    run_by_snakemake(study)
    assert weights.items() < weights_of(root).items() and len(weights_of(root)) == 2 * len(weights)
    assert_same_rows(scores, table(root, "scores"))
    entries = read_entries(stored / "ledger")
    assert entry in entries and len(entries) == 2
    assert table(root, "runs").groupby("seed")["older_code"].all().to_dict() == {1: True, 2: False}
    export_run(f"results/{EXPORTS[next(iter(EXPORTS))][0]}", stored / "anew", False)
    counted = read_json(root / "privacy/statement.json")["data_sets"][0]["ledger"]
    assert counted["runs"] == 2 and counted["epsilon"] == pytest.approx(total(entries, 1e-5).epsilon)


def test_stored_checkpoints_give_the_same_influence(stored):
    root = stored / "results/public"
    weights, influence = weights_of(root), table(root, "influence")
    for file in root.glob("*/*/influence/provenance.json"):
        file.unlink()
    _, written = run_by_snakemake(stored / "public.yaml")
    assert any(folder.startswith("runs/") and folder.endswith("/influence") for folder in written)
    assert weights_of(root) == weights
    assert_same_rows(influence, table(root, "influence"))


@pytest.mark.parametrize(
    "released",
    [
        "data.catalog:DATASETS",
        "data.sources:Source",
        "data.vectors:VECTORS",
        "report.figures:plot",
        "report.formats:read_csv",
        "report.layout:Table",
        "report.score_tables:score_table",
        "report.tables:write_tables",
    ],
)
def test_a_module_that_has_moved_imports_under_its_old_name(released):
    found = pkgutil.resolve_name(f"dpsweep.{released}")
    assert isinstance(found, dict) or found.__name__ == released.partition(":")[2]
