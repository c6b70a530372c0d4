"""Rust and Søgaard (2023), arXiv 2308.08774."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from dpsweep.report.labels import budget_label
from dpsweep.report.papers import paper
from dpsweep.report.papers.paper import MIN_RUNS, Comparison, Finding, Published, by_epsilon, claim, rise_with_epsilon
from dpsweep.report.results import Results, distinct, values_of, where
from dpsweep.report.statistics import correlation, difference, extreme, influence_points

# The paper defines retrieval at 1, but its figures, and so its claims, come from retrieval at 10.
_RETRIEVAL = "precision_at_10"
_MODEL = "XLM-R base"
_SPLITS = ("validation", "test")
_EPSILONS = [1, 3, 8, 15, 30, math.inf]
# Tables 5 and 6: validation and test accuracy in %, at each of those budgets.
ACCURACY = {
    "pud": {
        "ar": ("68.3 79.1 81.0 81.3 81.8 83.8", "64.6 76.6 77.6 78.4 78.7 79.7"),
        "de": ("75.5 86.6 88.4 88.8 89.4 91.5", "75.1 86.8 88.3 89.0 89.6 91.2"),
        "es": ("79.8 90.3 91.6 92.4 92.9 95.0", "79.0 89.3 90.2 90.9 91.5 93.2"),
        "hi": ("65.0 74.4 78.2 77.0 77.6 82.8", "63.3 70.9 75.6 73.2 74.0 80.2"),
        "id": ("73.8 82.6 84.2 83.9 84.3 86.2", "71.9 79.4 81.2 80.7 81.1 81.3"),
        "ko": ("66.1 71.1 70.8 71.9 72.3 74.2", "54.2 59.4 60.9 61.8 62.2 62.9"),
        "ru": ("74.8 86.1 87.1 87.7 88.2 89.9", "74.0 86.3 87.4 87.8 88.4 90.2"),
        "mean": ("71.9 81.4 83.0 83.3 83.8 86.2", "68.9 78.4 80.2 80.3 80.8 82.7"),
    },
    "xnli": {
        "ar": ("37.3 49.6 55.9 59.1 61.6 90.9", "37.4 50.3 56.4 58.3 60.8 67.8"),
        "de": ("36.8 49.3 56.8 60.4 63.6 96.2", "37.0 51.0 58.5 60.8 63.1 70.5"),
        "el": ("36.6 50.8 58.2 61.5 64.8 95.5", "36.5 51.5 58.1 60.9 62.0 70.1"),
        "ru": ("36.3 49.7 56.3 59.7 62.0 93.4", "36.2 50.2 57.1 59.5 61.1 69.7"),
        "sw": ("34.3 45.9 52.0 54.4 56.5 79.0", "34.5 47.2 53.2 54.8 57.3 62.5"),
        "th": ("35.6 48.8 55.6 58.9 61.2 91.6", "35.7 49.5 55.7 58.2 60.2 68.5"),
        "ur": ("35.6 47.6 53.3 56.4 58.6 86.8", "35.6 48.2 53.7 56.1 57.8 65.4"),
        "mean": ("36.1 48.8 55.5 58.6 61.2 90.5", "36.1 49.7 56.1 58.4 60.3 67.8"),
    },
}
# Tables 7 and 8, by corpus and layer.
_ISOSCORE = {
    "pud": {
        ("ted2020", 0): "0.188 0.188 0.187 0.187 0.187 0.188",
        ("ted2020", 8): "0.054 0.044 0.045 0.047 0.047 0.087",
        ("wikimatrix", 0): "0.199 0.199 0.197 0.199 0.199 0.199",
        ("wikimatrix", 8): "0.046 0.038 0.038 0.040 0.040 0.070",
        ("tatoeba", 0): "0.135 0.135 0.133 0.135 0.135 0.135",
        ("tatoeba", 8): "0.033 0.027 0.027 0.028 0.028 0.051",
    },
    "xnli": {
        ("ted2020", 0): "0.195 0.196 0.196 0.196 0.194 0.195",
        ("ted2020", 8): "0.121 0.101 0.074 0.071 0.087 0.182",
        ("wikimatrix", 0): "0.211 0.211 0.212 0.212 0.210 0.211",
        ("wikimatrix", 8): "0.120 0.104 0.079 0.077 0.089 0.166",
    },
}
_SHARED = {
    "checkpoint": "xlm-roberta-base",
    "strategies": ["full"],
    "max length": 128,
    "clip norm": 0.1,
    "optimizer": "adamw",
    "schedule": "linear",
    "selection": "top 5 runs",
    "seeds": 3,
    "record": "example",
    "accountant": "rdp",
}
_SETTINGS: dict[str, dict[str, Any]] = {
    "pud": {
        "length": "10 epochs",
        "batch size": 96,
        "delta": 1e-4 / 7000,
        "learning rates": [1e-6, 1e-5, 5e-5, 7e-5, 1e-4, 3e-4, 5e-4, 7e-4],
        "train languages": ["fr", "it", "ja", "pt", "th", "tr", "zh"],
    },
    "xnli": {
        "length": "30 epochs",
        "batch size": 512,
        "delta": 1e-6,
        "learning rates": [9e-5, 1e-4, 2e-4, 3e-4, 4e-4, 5e-4],
        "train languages": ["bg", "es", "fr", "hi", "tr", "vi", "zh"],
    },
}


@claim("Accuracy falls with privacy", "accuracy at the largest ε minus that at the smallest, in points", "two budgets")
def _accuracy_falls(results: Results) -> Iterator[Finding]:
    for setup in results.setups(*results.tasks):
        yield rise_with_epsilon(results, setup, lambda cell: results.run_scores(cell, "accuracy"))


def _trough(setup: dict[str, str], rows: pd.DataFrame, epsilons: list[float]) -> Finding:
    """Find how far the lowest of the inner budgets lies below the lower of the first and the last."""
    if len(epsilons) < 3 or rows.empty:
        return Finding(setup, "")
    first, *middle, last = (values_of(where(rows, epsilon=epsilon)) for epsilon in epsilons)
    # The trough is found by looking at every inner budget, which the interval must allow for.
    depths = [
        extreme(min, (difference(end, inner, min_runs=MIN_RUNS, comparisons=len(middle)) for end in (first, last)))
        for inner in middle
    ]
    return Finding(setup, f"{budget_label(epsilons[0])} to {budget_label(epsilons[-1])}", extreme(max, depths))


@claim(
    "Compression is U-shaped in ε",
    "how far retrieval P@10 at the lowest inner budget lies below the lower of the two ends, in points",
    "three budgets and the compression analysis",
)
def _u_shape(results: Results) -> Iterator[Finding]:
    for setup in results.setups(*results.tasks):
        epsilons = results.epsilons(**setup)
        retrieval = where(results.compression_means(setup["task"]), **setup, metric=_RETRIEVAL)
        yield _trough(setup, retrieval, epsilons)


@claim(
    "RSA collapses under strong privacy",
    "RSA at the largest ε minus that at the smallest, in points",
    "two budgets and the compression analysis",
)
def _rsa_collapses(results: Results) -> Iterator[Finding]:
    def rsa(cell: dict[str, Any]) -> pd.Series:
        return pd.Series(values_of(where(results.compression_means(cell["task"]), **cell, metric="rsa")))

    return (rise_with_epsilon(results, setup, rsa) for setup in results.setups(*results.tasks))


@claim(
    "InfU dips at middling accuracy",
    "with the budgets in order of accuracy, how far InfU at the lowest inner one lies below the lower of the "
    "two ends, in points",
    "three budgets and the influence analysis",
    style="+.2%",
)
def _influence_dips_at_middling_accuracy(results: Results) -> Iterator[Finding]:
    for setup in results.setups(*results.tasks):
        uniformity = where(results.influence, **setup, metric="infu")
        accuracy = {
            epsilon: results.run_scores({**setup, "epsilon": epsilon}, "accuracy").mean()
            for epsilon in distinct(uniformity, "epsilon")
        }
        yield _trough(setup, uniformity, sorted(accuracy, key=accuracy.__getitem__))


@claim(
    "InfU rises with retrieval",
    "Pearson's r between InfU and retrieval P@10, over the selected runs of all budgets",
    f"the compression and influence analyses of {2 * MIN_RUNS} runs",
    negligible=0.3,
    style="+.2f",
)
def _influence_follows_retrieval(results: Results) -> Iterator[Finding]:
    for setup in results.setups(*results.tasks):
        points = where(influence_points(results, setup), x_metric="infu", y_metric=_RETRIEVAL)
        r = correlation(values_of(points, "x"), values_of(points, "y"), min_runs=2 * MIN_RUNS)
        yield Finding(setup, f"{len(points)} runs", r)


def _languages(scores: pd.DataFrame) -> set[str]:
    return set(distinct(scores, "language")) - {"mean"}


@claim(
    "Privacy narrows the validation-test gap",
    "the distance between validation and test accuracy, in the languages that both have, at the largest ε "
    "minus that at the smallest, in points",
    "two budgets and a test split",
)
def _gap_narrows(results: Results) -> Iterator[Finding]:
    def gaps(cell: dict[str, Any]) -> pd.Series:
        splits = [where(results.scores, **cell, split=split, metric="accuracy") for split in _SPLITS]
        if any(rows.empty for rows in splits):
            return pd.Series(dtype=float)
        # Means over different languages would mostly measure which of them are hard.
        shared = [*set.intersection(*map(_languages, splits))] or ["mean"]
        validation, test = (where(rows, language=shared).groupby("run")["value"].mean() for rows in splits)
        signed = validation - test
        return -signed if signed.mean() < 0 else signed

    return (rise_with_epsilon(results, setup, gaps) for setup in results.setups(*results.tasks))


def _published(results: Results) -> Iterator[Published]:
    for task in results.tasks:
        if (data := paper.data_of(results, task)) not in ACCURACY:
            continue
        languages = [language for language in ACCURACY[data] if language != "mean"]
        settings = _SHARED | _SETTINGS[data] | {"data": data, "validation languages": languages}
        settings["test languages"] = languages
        accuracy, isoscore = [], []
        for setup in results.setups(task):
            names = {"model": setup["model"], "strategy": setup["strategy"]}
            for index, split in enumerate(_SPLITS):
                scores = where(results.scores, **setup, split=split, metric="accuracy")
                for language in ACCURACY[data] if _languages(scores) == set(languages) else languages:
                    keys, line = names | {"split": split, "language": language}, ACCURACY[data][language][index]
                    ours = where(scores, language=language)
                    accuracy.append(Comparison(keys, ours, by_epsilon(_EPSILONS, line, 100), _MODEL))
            for (corpus, layer), line in _ISOSCORE[data].items():
                ours = where(results.compression, **setup, corpus=corpus, layer=layer, metric="isoscore")
                keys = names | {"corpus": corpus, "layer": str(layer)}
                isoscore.append(Comparison(keys, ours, by_epsilon(_EPSILONS, line), _MODEL))
        by_model = dict.fromkeys(results.models(task), settings)
        first, second = (5, 7) if data == "pud" else (6, 8)
        yield Published("accuracy", task, "accuracy in %", f"Table {first}", ".1%", accuracy, by_model)
        yield Published("isoscore", task, "IsoScore", f"Table {second}", ".3f", isoscore, by_model)


_CLAIMS = [
    _accuracy_falls,
    _u_shape,
    _influence_follows_retrieval,
    _gap_narrows,
    _rsa_collapses,
    _influence_dips_at_middling_accuracy,
]
PAPER = paper.Paper("Rust and Søgaard (2023)", _CLAIMS, _published)
