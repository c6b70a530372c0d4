"""Senge, Igamberdiev and Habernal (2022), arXiv 2112.08159."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from dpsweep.report.labels import budget_label, metric_label
from dpsweep.report.notes import COLLAPSED, share_left_to_others
from dpsweep.report.papers import paper
from dpsweep.report.papers.paper import MIN_RUNS, Comparison, Finding, Published, by_epsilon, claim, rise_with_epsilon
from dpsweep.report.results import Results, distinct, groups, where
from dpsweep.report.statistics import Estimate, difference, extreme, mean_of

_SKEW = 3
_NEEDS_SKEW = f"two budgets, and a task whose commonest class is at least {_SKEW} times its rarest"
EPSILONS = [1, 2, 5, math.inf]
_COLUMNS = ("bilstm", "head", "lstm-head", "last2", "encoder")
# The numbers behind Figures 1 and 3: F1 with BERT, for each of those columns and budgets.
F1 = {
    "imdb": (".67 .68 .72 .87", ".66 .67 .69 .73", ".77 .78 .79 .91", ".74 .81 .84 .63", ".46 .46 .48 .92"),
    "snli": (".36 .36 .36 .79", ".53 .55 .55 .61", ".62 .63 .64 .86", ".35 .34 .34 .89", ".77 .80 .80 .90"),
    "conll2003": (".20 .20 .20 .18", ".29 .37 .28 .32", ".13 .14 .14 .16", ".31 .32 .32 .35", ".33 .34 .35 .35"),
    "wikiann": (".10 .10 .10 .10", ".75 .77 .76 .81", ".48 .49 .52 .63", ".66 .69 .72 .88", ".51 .60 .66 .96"),
    "gum": (".13 .19 .27 .78", ".62 .68 .73 .83", ".18 .31 .45 .89", ".42 .56 .64 .93", ".35 .56 .66 .95"),
    "ewt": (".26 .35 .41 .83", ".69 .71 .75 .82", ".40 .53 .62 .90", ".62 .65 .70 .94", ".45 .58 .67 .96"),
    "squad2": ("", ".50 .50 .50 .50", ".50 .50 .50 .61", ".50 .50 .50 .64", ".50 .50 .50 .73"),
}
_SHARED = {
    "batch size": 32,
    "clip norm": 1,
    "optimizer": "adam",
    "schedule": "constant",
    "delta": 1e-5,
    "seeds": 5,
    "selection": "best rate",
    "record": "example",
}
_REMARK = (
    "The published figures are context, not targets: the authors' code averages F1 over batches, and tests CoNLL "
    "in another tag scheme than it trains in."
)


def _f1_metric(results: Results, task: str) -> str:
    return "macro_f1" if where(results.summary, task=task, metric="token_f1").empty else "token_f1"


def _largest_shortfall(strategy: str, contests: list[dict[str, pd.Series]]) -> Estimate:
    pairs = [(contest[rival], contest[strategy]) for contest in contests for rival in contest if rival != strategy]
    return extreme(max, (difference(*pair, min_runs=MIN_RUNS, comparisons=len(pairs)) for pair in pairs))


@claim(
    "No strategy wins everywhere",
    "how far the best all-round strategy falls behind a rival on its worst task and private budget, in points of F1",
    "two strategies of one model, on two tasks or two private budgets",
)
def _no_winner(results: Results) -> Iterator[Finding]:
    """The effect is the largest shortfall of the strategy whose largest shortfall is least."""

    def scores(contest: dict[str, Any], strategy: str) -> pd.Series:
        return results.run_scores(contest | {"strategy": strategy}, _f1_metric(results, contest["task"]))

    for keys, runs in groups(results.runs[results.runs["epsilon"] < math.inf], "model"):
        contests = [
            {strategy: scores(contest, strategy) for strategy in distinct(entrants, "strategy")}
            for contest, entrants in groups(runs, "model", "task", "epsilon")
            if entrants["strategy"].nunique() > 1
        ]
        everywhere = [name for name in distinct(runs, "strategy") if all(name in contest for contest in contests)]
        if len(contests) < 2 or not everywhere:
            continue
        shortfalls = (_largest_shortfall(strategy, contests) for strategy in everywhere)
        yield Finding(keys, f"{len(contests)} pairs of task and ε", extreme(min, shortfalls))


@claim(
    "Private runs collapse to one class",
    f"{COLLAPSED:.0%} minus the predictions of all classes but the most predicted one, as a share of those "
    "that they are due, at the smallest ε",
    "a private budget, and a task with one label for each example or word",
    counts_classes=True,
)
def _collapses(results: Results) -> Iterator[Finding]:
    for task in results.tasks:
        for setup in results.setups(task):
            epsilon = results.epsilons(**setup)[0]
            rows = where(results.classes, **setup, epsilon=epsilon, split=results.final_split(task))
            shares = pd.Series([share_left_to_others(own) for _, own in groups(rows, "run")], dtype=float).dropna()
            if epsilon < math.inf and len(shares):
                yield Finding(setup, budget_label(epsilon), mean_of(COLLAPSED - shares, min_runs=MIN_RUNS))


def _skewed_classes(results: Results, task: str) -> list[str]:
    """List the classes that can be scored, rarest in training first, or none if they are about equally common."""
    labels = where(results.labels, task=task)
    train, scored = (where(labels, split=split) for split in ("train", results.final_split(task)))
    if train.empty or scored.empty or _f1_metric(results, task) != "macro_f1":
        return []
    counts = train.groupby("label")["count"].sum().reindex(distinct(scored[scored["count"] > 0], "label"), fill_value=0)
    return [*counts.sort_index().sort_values(kind="stable").index] if counts.max() >= _SKEW * counts.min() else []


@claim(
    "Rare classes suffer most",
    "the F1 that the rarer half of the classes loses from the largest ε to the smallest, minus what the "
    "commoner half loses, in points",
    _NEEDS_SKEW,
    counts_classes=True,
)
def _rare_classes_suffer(results: Results) -> Iterator[Finding]:
    def rare_minus_common(cell: dict[str, Any]) -> pd.Series:
        classes = _skewed_classes(results, cell["task"])
        rows, half = where(results.classes, **cell, split=results.final_split(cell["task"])), len(classes) // 2
        if rows.empty or not half:
            return pd.Series(dtype=float)
        rare, common = (
            where(rows, label=part).groupby("run")["f1"].mean() for part in (classes[:half], classes[-half:])
        )
        return rare - common

    return _on_skewed_tasks(results, rare_minus_common)


@claim(
    "Accuracy hides it",
    "the macro F1 that is lost from the largest ε to the smallest, minus the accuracy that is lost, in points",
    _NEEDS_SKEW,
    counts_classes=True,
)
def _accuracy_hides_it(results: Results) -> Iterator[Finding]:
    def f1_minus_accuracy(cell: dict[str, Any]) -> pd.Series:
        return results.run_scores(cell, "macro_f1") - results.run_scores(cell, "accuracy")

    return _on_skewed_tasks(results, f1_minus_accuracy)


@claim(
    "NER errs in prefix without privacy, and in type with it",
    "among entity words that get another entity tag, the share with only the prefix wrong at the largest ε, "
    "minus that at the smallest, in points",
    "two budgets, and a task with entity tags",
    counts_classes=True,
)
def _prefix_errors_become_type_errors(results: Results) -> Iterator[Finding]:
    def share_of_prefix(cell: dict[str, Any]) -> pd.Series:
        rows = where(results.confusion, **cell, split=results.final_split(cell["task"]))
        if rows.empty:
            return pd.Series(dtype=float)
        gold, predicted = (rows[side].str.extract(r"^[BI]-(.+)")[0] for side in ("gold", "predicted"))
        errors = rows["count"].where(gold.notna() & predicted.notna() & (rows["gold"] != rows["predicted"]), 0)
        return errors.where(gold == predicted, 0).groupby(rows["run"]).sum() / errors.groupby(rows["run"]).sum()

    for task in results.tasks:
        if len(where(results.summary, task=task, metric="entity_f1")):
            yield from (rise_with_epsilon(results, setup, share_of_prefix) for setup in results.setups(task))


def _on_skewed_tasks(results: Results, of: Callable[[dict[str, Any]], pd.Series]) -> Iterator[Finding]:
    for task in results.tasks:
        if _skewed_classes(results, task):
            yield from (rise_with_epsilon(results, setup, of) for setup in results.setups(task))


def _settings(data: str, bilstm: bool) -> dict[str, Any]:
    settings = _SHARED | {"data": data, "length": "60 epochs" if data in ("gum", "ewt") else "30 epochs"}
    if bilstm:
        return settings | {"word vectors": "glove-6b-300" if data == "snli" else "glove-6b-100"}
    checkpoint = "bert-base-cased" if data in ("conll2003", "wikiann") else "bert-base-uncased"
    return settings | {"checkpoint": checkpoint, "max length": 256 if data in ("snli", "squad2") else 512}


def _published(results: Results) -> Iterator[Published]:
    for task in results.tasks:
        if (data := paper.data_of(results, task)) not in F1:
            continue
        figures, metric = dict(zip(_COLUMNS, F1[data], strict=True)), _f1_metric(results, task)
        setups, bert = results.setups(task), _settings(data, bilstm=False)["checkpoint"]
        checkpoints = {
            model: paper.our_settings(results, task, model).get("checkpoint") for model in results.models(task)
        }
        comparisons, settings = [], {}
        for setup in setups:
            checkpoint = checkpoints[setup["model"]]
            line = figures.get("bilstm" if checkpoint == "bilstm" else setup["strategy"])
            # Another encoder is set beside BERT's figures only in a study that has no BERT.
            if line and (checkpoint in (bert, "bilstm") or bert not in checkpoints.values()):
                keys = {"model": setup["model"], "strategy": setup["strategy"]}
                ours = where(results.final_scores(task, metric), **setup)
                model = "BiLSTM" if checkpoint == "bilstm" else "BERT base"
                comparisons.append(Comparison(keys, ours, by_epsilon(EPSILONS, line), model))
                settings[setup["model"]] = _settings(data, checkpoint == "bilstm")
        title = f"{results.final_split(task)} {metric_label(metric)}"
        yield Published("f1", task, title, "Figures 1 and 3", ".2f", comparisons, settings, _REMARK)


_CLAIMS = [_no_winner, _collapses, _rare_classes_suffer, _accuracy_hides_it, _prefix_errors_become_type_errors]
PAPER = paper.Paper("Senge et al. (2022)", _CLAIMS, _published)
