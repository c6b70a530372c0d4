"""The report says in words when a model is poor, and stays quiet when it is not."""

import math
import re

import pandas as pd
import pytest

from dpsweep.report.answer import answer, headline
from dpsweep.report.formats import write_csv
from dpsweep.report.notes import Notes, quality_notes
from dpsweep.report.results import CELL, Results
from dpsweep.report.tables.cost import cost_table, worst_off_table
from dpsweep.report.tables.tradeoffs import tradeoffs
from dpsweep.report.tables.write import write_tables
from report.made_up import edit, write_study


def notes(folder):
    return [(scope.get("epsilon"), note) for scope, note in quality_notes(Results(folder))]


def set_scores(folder, private, plain):
    edit(folder, "scores", lambda rows: rows.assign(value=rows["epsilon"].map({1: private, math.inf: plain})))


def add_references(folder, tfidf, untrained):
    def add(rows):
        one = rows.query("baseline == 'majority'")
        references = one.assign(baseline="tfidf", value=tfidf), one.assign(baseline="epsilon_0", value=untrained)
        return pd.concat([rows.assign(model=""), references[0].assign(model=""), references[1].assign(model="tiny")])

    edit(folder, "baselines", add)


def test_a_good_study_gets_its_references_and_no_warning(tmp_path):
    add_references(write_study(tmp_path), tfidf=0.8, untrained=0.5)
    assert notes(tmp_path) == []
    words = answer(Results(tmp_path), "pos").context
    assert all(part in words for part in ("no privacy scores 80.0%", "(ε=0) scores 50.0%", "answer scores 40.0%"))


def test_a_note_that_many_files_share_is_said_once(tmp_path):
    said = [f"dev-{language}.tsv has no checksum." for language in ("de", "es", "fr")] + [
        "dev-de.tsv is cut.",
        "1.5 is odd.",
    ]
    rows = pd.DataFrame({"task": "pos", "note": said}).reindex(columns=[*CELL, "note"])
    write_csv(rows, write_study(tmp_path) / "notes.csv")
    assert Notes(Results(tmp_path)).general("pos") == [
        "dev-de.tsv has no checksum. The same holds for dev-es.tsv, dev-fr.tsv.",
        *said[3:],
    ]


def test_a_model_near_chance_is_never_unbeaten_and_a_weak_reference_is_named(tmp_path):
    add_references(write_study(tmp_path), tfidf=0.86, untrained=0.2)
    edit(tmp_path, "baselines", lambda rows: rows.assign(value=rows["value"].mask(rows["value"] < 0.5, 0.012)))
    set_scores(tmp_path, 0.028, 0.36)
    (_, reference), (epsilon, poor) = notes(tmp_path)
    assert "36.0%, below TF-IDF with logistic regression (86.0%)" in reference and "Try" in reference
    assert epsilon == 1 and poor.startswith("Near chance: it scores 2.8%, and guessing 1.2%. Try a larger epsilon")
    assert tradeoffs(Results(tmp_path), "pos").cells["unbeaten"].tolist() == [False, True]
    assert "At ε=1 the model is near chance" in answer(Results(tmp_path), "pos").context
    assert reference in headline(tmp_path) and poor in headline(tmp_path)


def test_a_model_that_private_data_made_worse_is_named(tmp_path):
    add_references(write_study(tmp_path), tfidf=0.5, untrained=0.7)
    set_scores(tmp_path, 0.6, 0.9)
    ((epsilon, note),) = notes(tmp_path)
    assert epsilon == 1 and note.startswith("Worse than no private data: it scores 60.0%, and the model at ε=0 70.0%")


@pytest.mark.parametrize(
    ("rates", "expected"),
    [((0.1, 0.01), "is the highest that was tried. Try a higher one."), ((0.01, 0.1, 1), "Try a lower one.")],
)
def test_a_rate_on_the_edge_of_the_grid_is_named_and_one_inside_is_not(tmp_path, rates, expected):
    found = notes(write_study(tmp_path / "edge", rates=rates))
    assert len(found) == 2 and all(note.endswith(expected) for _, note in found)
    assert notes(write_study(tmp_path / "inside", rates=(0.1, 0.01, 1))) == []


def test_classes_that_are_never_found_are_counted(tmp_path):
    write_study(tmp_path, labels=[*"abcde"])
    missed = "epsilon == 1 and label in ['a', 'b']"
    edit(tmp_path, "classes", lambda rows: rows.assign(f1=rows["f1"].mask(rows.eval(missed), 0)))
    assert [(epsilon, note[:34]) for epsilon, note in notes(tmp_path)] == [(1, "2 of 5 classes have an F1 of zero:")]
    assert "2 of 5" in worst_off_table(Results(tmp_path), "pos").text()


def test_runs_that_miss_different_numbers_of_classes_give_a_range_and_no_fraction(tmp_path):
    write_study(tmp_path, labels=[*"abcde"], seeds=(1, 2))
    missed = "epsilon == 1 and (label == 'a' or label == 'b' and seed == 1)"
    edit(tmp_path, "classes", lambda rows: rows.assign(f1=rows["f1"].mask(rows.eval(missed), 0)))
    ((_, note),) = notes(tmp_path)
    assert note.startswith("Depending on the run, 1 to 2 of 5 classes have an F1 of zero:")


def test_one_seed_shows_its_bootstrap_interval(tmp_path):
    write_study(tmp_path, seeds=(1,))
    cells = Results(tmp_path).runs[["task", "model", "strategy", "epsilon", "metric"]]
    write_csv(cells.assign(split="test", low=0.612, high=0.934), tmp_path / "intervals.csv")
    assert "61.2 to 93.4" in cost_table(Results(tmp_path), "pos").text()


def test_a_latex_table_has_its_title_on_top_and_headings_in_words(tmp_path):
    write_tables(write_study(tmp_path))
    title, table, notes = re.split(r"\\(?:begin|end){tabular}", (tmp_path / "cost-pos.tex").read_text())
    assert "best test score for each budget" in title and "Each row is the model" in notes
    assert re.findall(r"\\\w+(?:rule|line)", table) == [r"\toprule", r"\midrule", r"\bottomrule"]
    assert all(heading in table for heading in ("Accuracy", "Macro F1", "Cost")) and "_f1" not in table
