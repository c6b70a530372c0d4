import base64
import math
import re
from itertools import product

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpsweep.cli.share import share_results
from dpsweep.errors import UserError
from dpsweep.files import write_json
from dpsweep.report.formats import read_csv, write_csv
from dpsweep.report.papers.tables import claims_table
from dpsweep.report.results import POOLED, Results
from dpsweep.report.suppression import hidden_together, suppressed_tables
from report.made_up import add_privacy, edit, write_study

LANGUAGES, LABELS = ("de", "fr", "Sorbian"), ("Scurvy", "Gout", "flu", "cold")


def study(root, small_language=(), small_label=False, **options):
    """In the splits of `small_language`, Sorbian has 7 examples. Scurvy may occur 3 times in each language."""
    tables = add_privacy(write_study(root / "tables", languages=LANGUAGES, labels=LABELS, **options))
    sorbian = "language == 'Sorbian' and split in @small_language"
    edit(
        tables,
        "data",
        lambda rows: rows.assign(
            examples=rows["examples"].mask(rows.eval(sorbian, local_dict={"small_language": [*small_language]}), 7)
        ),
    )
    if small_label:
        edit(tables, "labels", lambda rows: rows.assign(count=rows["count"].mask(rows["label"] == "Scurvy", 3)))
    edit(tables, "curves", lambda rows: pd.concat([rows, *(rows.assign(language=name) for name in LANGUAGES)]))
    return tables


def test_no_shared_file_holds_text_provenance_or_what_is_small(tmp_path, capsys):
    tables = study(tmp_path / "results", ["validation"], small_label=True, seeds=(1,), splits=("validation",))
    edit(tables, "data", lambda rows: rows.query("split != 'train' or language != 'Sorbian'"))
    edit(tables, "curves", lambda rows: rows.query("step == 10"))
    edit(tables, "runs", lambda rows: rows.assign(unknown="SECRET"))
    note = {"task": "pos", "model": "", "strategy": "", "epsilon": math.nan, "note": "SECRET.csv: 3 rows dropped."}
    write_csv(pd.DataFrame([note]), tables / "notes.csv")
    write_json(tables / "provenance.json", {"origins": {"data/pos/train": {"SECRET.csv": "SECRET"}}})
    write_json(tmp_path / "results/provenance.json", {"settings": {"training_text": True}})
    for name in ("tables/influential_examples.csv", "tables/mine.md", "figures/score-pos.csv", "report.html"):
        write_csv(pd.DataFrame({"train_text": ["SECRET"]}), tmp_path / "results" / name)

    share_results(tmp_path / "results", tmp_path / "out", 10)

    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.html", "tables", "figures"}
    scores = read_csv(tables / "scores.csv").query("language in ['Sorbian', 'mean']")["value"]
    hidden = [
        "SECRET",
        "Sorbian",
        "Scurvy",
        "group_size",
        "group size",
        "77.125",
        str(tmp_path),
        *map(repr, scores),
        *map(repr, Results(tables).runs["validation_score"]),
    ]
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".html", ".csv", ".md", ".tex", ".json", ".png", ".pdf"}
    assert [(path.name, text) for path in files for text in hidden if text.encode() in path.read_bytes()] == []
    html = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    pictures = {base64.b64decode(each) for each in re.findall('base64,([^"]+)', html)}
    assert pictures and pictures <= {path.read_bytes() for path in files}
    said = capsys.readouterr().out
    for part in ("under 10 validation examples are left out", "1 warning(s) about the data", "Epsilon"):
        assert part in said and part in html
    assert "Total for &lt;all&gt;" in html
    assert "Epsilon does not cover these aggregates" in said and "Provenance" not in html


def test_a_hidden_language_cannot_be_had_from_a_mean_or_a_total(tmp_path):
    tables = study(tmp_path, ["train", "validation", "test"], corpora=("ted",), layers=(8,))
    shared = suppressed_tables(tables, 10)
    assert not any((table == "Sorbian").any(axis=None) for table in shared.values())
    others = read_csv(tables / "scores.csv").query("language in ['de', 'fr']").groupby(["run", "split", "metric"])
    means = shared["scores"].query("language == 'mean'").set_index(["run", "split", "metric"])["value"]
    assert means.to_dict() == pytest.approx(others["value"].mean().to_dict())
    assert shared["runs"]["validation_score"].tolist() == means[:, "validation", "accuracy"].tolist()
    # The number of records is public, so a second training language goes; class totals would give the size away.
    assert shared["data"].query("split == 'train'")["language"].tolist() == ["fr"]
    assert set(shared["labels"]["split"]) == {"train"}
    assert all(shared[name].empty for name in ("classes", "confusion", "fairness", "compression", "retrieval_curves"))
    assert shared["membership"]["members"].isna().all()


def test_a_small_class_is_pooled_with_another_and_takes_its_scores_along(tmp_path):
    tables = study(tmp_path, small_label=True, corpora=("ted",), layers=(8,))
    edit(tables, "classes", lambda rows: rows.assign(predictions=200 * (rows["label"] == "Scurvy")))
    edit(tables, "confusion", lambda rows: rows.assign(count=rows["count"].where(rows["epsilon"] == 1, 50)))
    shared = suppressed_tables(tables, 10)
    counts = shared["labels"].query("split == 'test'").set_index("label")["count"].to_dict()
    assert counts == {POOLED: 3 * (3 + 200), "flu": 900, "cold": 1200}
    assert set(shared["classes"]["label"]) == {"flu", "cold"} and shared["classes"]["predictions"].isna().all()
    assert set(shared["confusion"]["gold"]) == {POOLED, "flu", "cold"}
    assert set(shared["confusion"]["epsilon"]) == {math.inf}  # The other matrices have small counts.
    assert len(shared["baselines"]) and shared["influence"].empty
    assert shared["notes"]["note"].str.contains(f"predict '{POOLED}' almost", regex=False).any()
    for name, table in shared.items():
        write_csv(table, tmp_path / "shared" / f"{name}.csv")
    write_json(tmp_path / "shared/study.json", {"paper": "senge2022"})
    verdicts = next(claims_table(Results(tmp_path / "shared"))).numbers()["verdict"].tolist()
    assert verdicts[1:] == [*["withheld"] * 3, "too few runs"]  # The last claim needs entity tags.


def test_without_small_counts_the_numbers_are_unchanged(tmp_path):
    tables = study(tmp_path, corpora=("ted",), layers=(8,))
    shared = suppressed_tables(tables, 1)
    assert shared["suppressed"].empty
    for name in ("scores", "summary", "baselines", "fairness", "compression", "influence", "audit", "membership"):
        whole = read_csv(tables / f"{name}.csv")
        pd.testing.assert_frame_equal(shared[name][whole.columns], whole, check_dtype=False)


def test_when_everything_is_small_no_score_is_shared(tmp_path):
    study(tmp_path / "results")
    share_results(tmp_path / "results", tmp_path / "out", 5000)
    assert "There is no score to show." in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert read_csv(tmp_path / "out/tables/runs.csv")["validation_score"].isna().all()
    assert {path.stem for path in (tmp_path / "out/figures").iterdir()} == {"attack-pos"}  # It follows from the plan.


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), min_size=1, max_size=6))
def test_a_total_gives_away_no_single_count_and_no_small_sum(rows):
    counts = pd.DataFrame(rows, index=[*"abcdef"][: len(rows)])
    hidden = hidden_together(counts, 10)
    assert all(label in hidden for label, column in product(counts.index, counts) if 0 < counts[column][label] < 10)
    for column in counts:
        pool, shown = counts.loc[[*hidden], column], counts.drop(index=[*hidden])[column]
        assert not pool.any() or not shown.any() or (pool.sum() >= 10 and pool.max() < pool.sum())


def test_a_folder_in_use_and_a_folder_without_results_are_refused(tmp_path):
    study(tmp_path / "results")
    (tmp_path / "mine.txt").write_text("mine")
    for taken in (tmp_path, tmp_path / "mine.txt"):
        with pytest.raises(UserError, match="never overwrites"):
            share_results(tmp_path / "results", taken, 10)
    with pytest.raises(UserError, match=r"runs\.csv is missing"):
        share_results(tmp_path, tmp_path / "out", 10)
    assert {path.name for path in tmp_path.iterdir()} == {"results", "mine.txt"}
