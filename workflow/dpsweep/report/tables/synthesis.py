"""The table of what a synthetic copy is worth."""

from dpsweep.metrics.variety import PAIRS
from dpsweep.report.labels import file_name
from dpsweep.report.results import CELL, Results, groups, values_of, where
from dpsweep.report.tables.cells import average, cell_keys
from dpsweep.report.tables.layout import CELL_KEYS, Row, Table

_COLUMNS = {
    "accuracy": ("accuracy", ".1%"),
    "macro_f1": ("macro F1", ".1%"),
    "tfidf_accuracy": ("TF-IDF accuracy", ".1%"),
    "rows": ("rows", ",.0f"),
    "words": ("words in a text", ".1f"),
    "distinct_texts": ("distinct texts", ".1%"),
    "distinct_pairs": ("distinct word pairs", ".1%"),
    "copied": ("texts in training", ".1%"),
}
_LEGEND = (
    "Each source trains a linear head on a frozen sentence encoder, and TF-IDF with logistic regression. Both are "
    "tested on real held-out people. The private classifier is that head, trained on the real rows at the same ε. The "
    "untuned model wrote from the names of the labels alone. Shares are in %, and that of word pairs is among "
    f"{PAIRS:,} of them. For the real rows, the texts in training are those of the held-out people. These comparisons "
    "read real rows, so no ε covers them."
)


def synthesis_table(results: Results, task: str) -> Table:
    rows: list[Row] = []
    for keys, scores in groups(where(results.read("synthesis"), task=task), *CELL, "source"):
        row: Row = {**cell_keys(keys), "source": keys["source"]}
        for metric, (heading, style) in _COLUMNS.items():
            row[heading] = average(values_of(where(scores, metric=metric)), style)
        rows.append(row)
    title = f"{task}: what the synthetic copy is worth"
    return Table(file_name("synthesis", task), title, rows, [*CELL_KEYS, "source"], [_LEGEND])
