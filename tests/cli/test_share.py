"""A shared copy, and what MLflow gets, name nothing that few people have and give no exact count."""

import base64
import csv
import math
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from dpsweep.cli.share import share_results
from dpsweep.errors import UserError
from dpsweep.files import read_json, write_json
from dpsweep.report import sharing, tracking
from dpsweep.report.formats import read_csv, write_csv
from dpsweep.report.papers.tables import claims_table
from dpsweep.report.results import Results
from dpsweep.report.suppression import suppressed_statement, suppressed_tables
from report.made_up import add_privacy, edit, write_study
from support import studies

LANGUAGES, LABELS = ("de", "fr", "Sorbian"), ("Scurvy", "Gout", "flu", "cold")
PEOPLE = {"train": 137, "validation": 43, "test": 61}
HOSTILE_ROWS = 173


@pytest.fixture(scope="module")
def hostile(tmp_path_factory, model):
    """A finished study. In each split one person, under two spellings, has many rows and a label and a language."""
    folder = tmp_path_factory.mktemp("hostile")
    for split, people in PEOPLE.items():
        rows = [[f"{split}{n}", f"note {n}", "flu" if n % 3 else "cold", "de"] for n in range(people)]
        rows += [[f"{'Xx'[n % 2]}{split}", f"Zanzibar {n}", "Scurvy", "Sorbian"] for n in range(HOSTILE_ROWS)]
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["patient", "text", "label", "language"], *rows])
    task = {"name": "notes", "kind": "classification", "data": {split: f"{split}.csv" for split in PEOPLE}}
    task["columns"] = {"group": "patient"}
    settings = {"strategies": ["head"], "epsilons": [2, "inf"], "privacy": {"delta": 0.01}}
    training = {"steps": None, "epochs": 1, "batch_size": 2}
    return studies.run_here(studies.write_study(folder, model, tasks=[task], training=training, **settings))[0]


@pytest.fixture
def noted(monkeypatch):
    calls = []
    for module in (sharing, tracking):
        monkeypatch.setattr(module, "note_sharing", lambda *arguments: calls.append(arguments))
    return calls


def assert_nothing_given_away(root, text):
    assert not re.search("Scurvy|Sorbian|Zanzibar", text)
    own = Results(root / "tables")
    # The people and the rows of each split, with and without the hostile person, and what follows from them.
    counts = {count + more for count in PEOPLE.values() for more in (0, 1, HOSTILE_ROWS)} | {HOSTILE_ROWS}
    counts |= {*own.runs["steps"], *own.runs["trained_weights"], *own.labels["count"]}
    whole_numbers = {int(number) for number in re.findall(r"(?<![\w.])\d+(?![\w.%])", text)}
    assert not {count for count in counts if count % 5} & whole_numbers
    exact = own.runs[["sampling_rate", "noise_multiplier", "epsilon_spent"]].dropna().to_numpy().flat
    assert not [value for value in exact if f"{value:.4g}" in text and float(f"{value:.4g}") != float(f"{value:.2g}")]


def test_one_person_with_many_rows_is_not_named_and_no_count_is_exact(hostile, tmp_path, noted):
    share_results(hostile, out := tmp_path / "out", 10)
    assert noted == [(hostile, "share", str(out))]
    tables = [file for file in out.rglob("*") if file.suffix in (".csv", ".json", ".md")]
    assert_nothing_given_away(hostile, "\n".join(file.read_text() for file in tables))
    assert not re.search(r"\b(Scurvy|Sorbian)\b", (out / "report.html").read_text())
    own, shared = Results(hostile / "tables"), Results(out / "tables")
    assert shared.data.set_index("split")["people"].to_dict() == {"train": 140, "validation": 50, "test": 70}
    assert set(shared.labels["label"]) == set(shared.classes["label"]) == {"flu", "cold"}
    # Accuracy on 61 people is a multiple of 1/61. The copy's is a multiple of 1/20, and that of the others alone.
    exact = own.scores.query("split == 'test' and language == 'de' and metric == 'accuracy'")["value"].to_numpy()
    rounded = shared.final_scores("notes", "accuracy")["value"].to_numpy()
    assert rounded == pytest.approx(np.round(20 * exact) / 20)


def test_mlflow_gets_as_little_and_its_password_is_not_noted(hostile, tmp_path, noted, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(UserError, match="Set MLFLOW_TRACKING_URI"):
        tracking.log_to_mlflow(hostile / "tables", None, 10)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "tracked").as_uri() + "?password=secret")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    assert tracking.log_to_mlflow(hostile / "tables", None, 10) == 2
    assert noted == [(hostile, "mlflow", (tmp_path / "tracked").as_uri())]
    logged = [file for part in ("params", "metrics") for file in tmp_path.glob(f"tracked/*/*/{part}/**/*")]
    assert len(logged) > 20
    assert_nothing_given_away(
        hostile, "\n".join(f"{file.name} {file.read_text()}" for file in logged if file.is_file())
    )


def test_without_the_prepared_data_nobody_can_be_counted_and_no_score_is_shared(hostile, tmp_path):
    shutil.copytree(hostile / "tables", tmp_path / "results/tables")
    share_results(tmp_path / "results", tmp_path / "out", 10)
    assert "people cannot be counted" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert {file.stem for file in tmp_path.glob("out/tables/*.csv")}.isdisjoint({"scores", "data", "labels", "classes"})
    assert read_csv(tmp_path / "out/tables/runs.csv")["validation_score"].isna().all()


def study(root, small_language=(), small_label=False, **options):
    """Catalog data, whose rows stand in for people. Sorbian has 7 in `small_language`; Scurvy may have 3 a language."""
    tables = add_privacy(write_study(root / "tables", languages=LANGUAGES, labels=LABELS, **options))
    setups = [{"task": "pos", "model": "tiny", "settings": {"data": "pud"}}]
    write_json(tables / "study.json", {"pairings": setups, "file": "SECRET.yaml", "paper": "senge2022"})
    small = lambda rows: (rows["language"] == "Sorbian") & rows["split"].isin(small_language)  # noqa: E731
    edit(tables, "data", lambda rows: rows.assign(examples=rows["examples"].mask(small(rows), 7)))
    if small_label:
        edit(tables, "labels", lambda rows: rows.assign(count=rows["count"].mask(rows["label"] == "Scurvy", 3)))
    edit(tables, "curves", lambda rows: pd.concat([rows, *(rows.assign(language=name) for name in LANGUAGES)]))
    return tables


def test_no_shared_file_holds_text_provenance_or_what_is_small(tmp_path, capsys):
    tables = study(tmp_path / "results", ["train", "validation"], small_label=True, seeds=(1,), splits=("validation",))
    edit(tables, "curves", lambda rows: rows.query("step == 10"))
    edit(tables, "runs", lambda rows: rows.assign(unknown="SECRET"))
    write_csv(read_csv(tables / "runs.csv").assign(label="Gout"), tables / "labels_left_out.csv")
    note = {"task": "pos", "model": "", "strategy": "", "epsilon": math.nan, "note": "SECRET.csv: 3 rows dropped."}
    write_csv(pd.DataFrame([note]), tables / "notes.csv")
    write_json(tables / "provenance.json", {"origins": {"data/pos/train": {"SECRET.csv": "SECRET"}}})
    for name in ("tables/influential_examples.csv", "tables/mine.md", "figures/score-pos.csv", "report.html"):
        write_csv(pd.DataFrame({"train_text": ["SECRET"]}), tmp_path / "results" / name)

    share_results(tmp_path / "results", tmp_path / "out", 10)

    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.html", "tables", "figures"}
    hidden = ["SECRET", "Sorbian", "Scurvy", "Gout", "group_size", "group size", "77.125", str(tmp_path), "--epsilon"]
    hidden += map(repr, read_csv(tables / "scores.csv")["value"])
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".html", ".csv", ".md", ".tex", ".json", ".png", ".pdf"}
    assert [(path.name, text) for path in files for text in hidden if text.encode() in path.read_bytes()] == []
    html = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    pictures = set(map(base64.b64decode, re.findall('base64,([^"]+)', html)))
    assert pictures and pictures <= {path.read_bytes() for path in files}
    said = capsys.readouterr().out
    for part in ("under 10 people in validation are left out", "1 warning(s) about the data", "left out labels"):
        assert part in said and part in html
    assert "Total for &lt;all&gt;" in html
    assert "Epsilon does not cover these aggregates" in said and "Provenance" not in html
    verdicts = claims_table(Results(tmp_path / "out/tables")).numbers()["verdict"].tolist()
    assert verdicts == ["withheld"] * 4
    again = suppressed_tables(Results(tmp_path / "out/tables"), 10)["scores"]
    assert again["value"].tolist() == pytest.approx(read_csv(tmp_path / "out/tables/scores.csv")["value"].tolist())


def test_a_hidden_language_cannot_be_had_from_a_mean(tmp_path):
    tables = study(tmp_path, ["train", "validation", "test"], corpora=("ted",), layers=(8,))
    shared = suppressed_tables(Results(tables), 10)
    assert not any((table == "Sorbian").any(axis=None) for table in shared.values())
    others = read_csv(tables / "scores.csv").query("language in ['de', 'fr']").groupby(["run", "split", "metric"])
    means = shared["scores"].query("language == 'mean'").set_index(["run", "split", "metric"])["value"]
    assert means.to_dict() == pytest.approx(others["value"].mean().to_dict(), abs=0.001)
    assert shared["runs"]["validation_score"].tolist() == means[:, "validation", "accuracy"].tolist()
    assert all(shared[name].empty for name in ("fairness", "compression", "retrieval_curves"))


def test_a_small_class_is_not_named_by_a_warning_nor_counted_by_a_baseline(tmp_path):
    tables = study(tmp_path, small_label=True, corpora=("ted",), layers=(8,))
    edit(tables, "classes", lambda rows: rows.assign(predictions=200 * (rows["label"] == "Scurvy")))
    edit(tables, "baselines", lambda rows: rows.assign(value=1 - 3 / 1200))
    shared = suppressed_tables(Results(tables), 10)
    assert not any(table.map(lambda cell: "Scurvy" in str(cell)).any(axis=None) for table in shared.values())
    assert shared["notes"]["note"].str.contains("predict '(a rare class)' almost", regex=False).any()
    assert set(shared["baselines"]["value"]) == {1} and shared["influence"].empty
    assert set(shared["curves"]["step"]) == {35, 70, 100} and len(shared["compression"])


def test_the_statement_loses_its_counts_and_stays_a_bound(tmp_path):
    statement = read_json(study(tmp_path) / "statement.json")
    statement["mechanisms"].append(statement["mechanisms"][0] | {"records": 3597, "noise_multiplier": 1.9012})
    statement["warnings"] = ["Delta 0.01 is not below 1 / 3,600 records, which allows for publishing a whole record."]
    shared = suppressed_statement(statement)
    (row,) = shared["mechanisms"]
    assert (row["runs"], row["epsilon_prv"], dict(row["attack_curve"])[0.01]) == (4, 0.92, 0.02)
    assert not re.search(r"3,?600|3597|500|sampling", str(shared)) and "1 / the number of records" in str(shared)


def test_a_folder_in_use_and_a_folder_without_results_are_refused(tmp_path, noted):
    study(tmp_path / "results")
    (tmp_path / "mine.txt").write_text("mine")
    for taken in (tmp_path, tmp_path / "mine.txt"):
        with pytest.raises(UserError, match="never overwrites"):
            share_results(tmp_path / "results", taken, 10)
    with pytest.raises(UserError, match=r"has no runs\.csv"):
        share_results(tmp_path, tmp_path / "out", 10)
    assert {path.name for path in tmp_path.iterdir()} == {"results", "mine.txt"} and not noted
