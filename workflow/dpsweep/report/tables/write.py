"""The presentation tables of a study, made from its tidy tables."""

from pathlib import Path

from dpsweep.report.papers.tables import claims_table, published_tables
from dpsweep.report.results import Results
from dpsweep.report.tables.analyses import compression_tables, correlation_tables, fairness_tables, influence_tables
from dpsweep.report.tables.classes import class_f1_tables, confusion_tables, data_table, distribution_tables
from dpsweep.report.tables.cost import cost_tables, worst_off_tables
from dpsweep.report.tables.exposure import exposure_tables
from dpsweep.report.tables.privacy import audit_table, mechanisms_table, membership_table
from dpsweep.report.tables.runs import epoch_time_table, settings_tables
from dpsweep.report.tables.scores import best_strategy_table, score_tables
from dpsweep.report.tables.tradeoffs import tradeoff_tables

MAKERS = [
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
    cost_tables,
    worst_off_tables,
    tradeoff_tables,
    mechanisms_table,
    audit_table,
    membership_table,
    exposure_tables,
    claims_table,
    published_tables,
]


def write_tables(folder: Path) -> None:
    """Add every table that the tidy CSVs in `folder` have data for, as CSV, Markdown and LaTeX."""
    results = Results(folder)
    for make in MAKERS:
        for table in make(results):
            table.write(folder)
