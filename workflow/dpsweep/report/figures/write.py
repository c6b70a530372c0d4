"""The figures of a study, drawn from its tidy tables."""

from pathlib import Path

from dpsweep.report.figures.analyses import (
    compression_figures,
    correlation_figures,
    fairness_figures,
    influence_figures,
    pair_figures,
    retrieval_figures,
)
from dpsweep.report.figures.decisions import attack_figures, membership_figures, tradeoff_figures
from dpsweep.report.figures.drawing import style
from dpsweep.report.figures.scores import (
    confusion_figures,
    language_figures,
    learning_rate_figures,
    score_figures,
    strategy_figure,
    training_figures,
)
from dpsweep.report.results import Results

_MAKERS = [
    score_figures,
    language_figures,
    strategy_figure,
    learning_rate_figures,
    training_figures,
    confusion_figures,
    compression_figures,
    retrieval_figures,
    pair_figures,
    influence_figures,
    correlation_figures,
    fairness_figures,
    tradeoff_figures,
    attack_figures,
    membership_figures,
]


def plot(*, tables: Path, out: Path) -> None:
    """Draw every figure that the tidy CSVs in `tables` have data for, as PDF and PNG with its CSV."""
    results = Results(tables)
    out.mkdir(parents=True, exist_ok=True)
    with style():
        for make in _MAKERS:
            for drawing in make(results):
                drawing.save(out)
