"""The presentation tables of a study, made from its tidy tables."""

from pathlib import Path

from dpsweep.report.papers.tables import claims_table, published_tables
from dpsweep.report.results import Results, distinct, where
from dpsweep.report.tables import analyses, classes, cost, privacy, scores
from dpsweep.report.tables.layout import Table
from dpsweep.report.tables.synthesis import synthesis_table
from dpsweep.report.tables.tradeoffs import tradeoff_table


def all_tables(results: Results) -> list[Table]:
    """Make every table that the tidy tables have data for."""
    of_the_study = [scores.best_strategy_table, scores.epoch_time_table, classes.data_table, claims_table]
    of_the_study += [privacy.mechanisms_table, privacy.audit_table, privacy.membership_table]
    of_a_task = [cost.cost_table, cost.worst_off_table, tradeoff_table, scores.settings_table, privacy.exposure_table]
    of_a_task += [classes.distribution_table, analyses.compression_table, analyses.isoscore_table]
    of_a_task += [analyses.influence_table, analyses.correlation_table, analyses.fairness_table, synthesis_table]
    tables = [*(make(results) for make in of_the_study), *published_tables(results)]
    for task in results.tasks:
        metrics = {results.main_metric(task), *distinct(where(results.summary, task=task), "metric")}
        tables += [make(results, task) for make in of_a_task]
        tables += [scores.score_table(results, task, metric) for metric in metrics]
        tables += [classes.class_f1_table(results, setup) for setup in results.setups(task)]
        tables += [classes.confusion_table(results, cell) for cell in results.cells(task)]
    return [table for table in tables if table.rows]


def write_tables(folder: Path) -> None:
    """Add them to the tidy tables in `folder`, as CSV, Markdown and LaTeX."""
    for table in all_tables(Results(folder)):
        table.write(folder)
