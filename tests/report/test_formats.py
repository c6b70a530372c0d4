import csv
import math

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from dpsweep.report.formats import read_csv, write_csv

AWKWARD = ["NA", "007", "no", "=1+1", "'=1+1", "'", "-", "@a", " =1", "", "True", "1.0", "a\rb", 'a"\n,b']


def test_labels_stay_text_and_no_cell_starts_a_formula(tmp_path):
    write_csv(pd.DataFrame({"label": AWKWARD, "value": -0.5}), tmp_path / "a.csv")
    assert read_csv(tmp_path / "a.csv")["label"].tolist() == AWKWARD
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(row["label"].lstrip().startswith(tuple("=+-@")) for row in rows)
    assert {row["value"] for row in rows} == {"-0.5"}


def test_numbers_are_written_plainly_and_keep_their_types(tmp_path):
    frame = pd.DataFrame(
        {"epsilon": [1, 0.5, math.inf], "seed": [1, 2, 3], "n": [1, None, 3], "selected": [True, False, True]}
    )
    write_csv(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split()[1:] == ["1,1,1,True", "0.5,2,,False", "inf,3,3,True"]
    pd.testing.assert_frame_equal(read_csv(tmp_path / "a.csv"), frame)


def test_tables_without_rows_or_columns(tmp_path):
    for columns in (["task", "seed", "value", "selected"], []):
        write_csv(pd.DataFrame(columns=columns), tmp_path / "a.csv")
        frame = read_csv(tmp_path / "a.csv")
        assert frame.empty and list(frame.columns) == columns


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.text("'=+-@ \t\r\n\",\\1a語\u2028"), st.floats(allow_nan=False)), min_size=1))
def test_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(pd.DataFrame(rows, columns=["label", "value"]), path)
    assert list(read_csv(path).itertuples(index=False, name=None)) == rows
