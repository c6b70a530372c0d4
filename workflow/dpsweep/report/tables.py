"""The presentation tables of a study, made from its tidy tables."""

from pathlib import Path

from dpsweep.report.analysis_tables import (
    compression_tables,
    correlation_tables,
    fairness_tables,
    influence_tables,
)
from dpsweep.report.class_tables import class_f1_tables, confusion_tables, data_table, distribution_tables
from dpsweep.report.results import Results
from dpsweep.report.run_tables import epoch_time_table, settings_tables
from dpsweep.report.score_tables import best_strategy_table, score_tables

_MAKERS = [
    score_tables,
    best_strategy_table,
    settings_tables,
    epoch_time_table,
    data_table,
    distribution_tables,
    class_f1_tables,
    confusion_tables,
    compression_tables,
    influence_tables,
    correlation_tables,
    fairness_tables,
]


def write_tables(folder: Path) -> None:
    """Add every table that the tidy CSVs in `folder` have data for, as CSV, Markdown and LaTeX."""
    results = Results(folder)
    for make in _MAKERS:
        for table in make(results):
            table.write(folder)
