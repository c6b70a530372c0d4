"""Write the manual's tables of measurements from results/measured.

Each stands in a page between `<!-- table: NAME -->` and `<!-- end of table -->`, where NAME is a function below.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from dpsweep.report.formats import read_csv
from dpsweep.report.papers import rust2023, senge2022
from dpsweep.report.papers.tables import claims_table
from dpsweep.report.results import Results, distinct, groups, where
from dpsweep.study.automatic import adam_rate
from dpsweep.study.load import workflow_root
from panel_data import PANEL
from pooled_claims import pooled_claims

MEASURED = workflow_root() / "results/measured"
Rows = Iterator[list[str]]
_REGION = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end of table -->)", re.DOTALL)
_PUD = ("pud", "pud-seed3")
_TEST: dict[str, Any] = {"split": "test", "language": "mean"}
_DATA = {"ewt": "EWT", "gum": "GUM", "wikiann": "WikiANN", "snli": "SNLI", "imdb": "IMDb"}
_ACROSS_LANGUAGES = {
    "Validation accuracy": ("scores", 3, {"split": "validation", "language": "mean", "metric": "accuracy"}),
    "Test accuracy": ("scores", 3, _TEST | {"metric": "accuracy"}),
    "Variance of the test loss": ("fairness", 3, {"split": "test", "measure": "loss_variance"}),
}
_COMPRESSION = {"precision_at_10": "Retrieval at 10", "cka": "CKA", "rsa": "RSA", "isoscore": "IsoScore"}


@cache
def _results(study: str) -> Results:
    return Results(MEASURED / study / "tables")


def _spread(study: str, table: str, digits: int, scale: int = 1, **wanted: Any) -> str:
    """The mean ± the standard deviation, over the selected runs, of each run's mean in a tidy table."""
    parts = [where(getattr(_results(name), table), **wanted) for name in (_PUD if study == "pud" else [study])]
    runs = scale * pd.concat(parts).groupby("run")["value"].mean()
    return f"{runs.mean():.{digits}f}" * bool(len(runs)) + f" ± {runs.std():.{digits}f}" * (len(runs) > 1)


def _budgets(*epsilons: float) -> list[str]:
    return ["No privacy" if epsilon == math.inf else f"ε = {epsilon:g}" for epsilon in epsilons]


def times() -> Rows:
    yield ["Study", "Training runs", "Minutes of all jobs"]
    for file in sorted(MEASURED.glob("*/jobs.csv"), key=lambda file: file.parent.name):
        study, seconds = file.parent.name, pd.read_csv(file)["seconds"].sum()
        yield [f"`{study}`", str(len(read_csv(file.with_name("tables") / "runs.csv"))), f"{seconds / 60:.0f}"]


def verdicts() -> Rows:
    yield ["Claim", "Study", "Effect", "Verdict"]
    studies = ["verdict-batch32 verdict-tuned", "senge2022-strategies", "senge2022-cpu", "senge2022-cpu", "ner-errors"]
    studies += ["pud xnli xnli-layer8", "pud xnli-layer8", "pud", "pud xnli xnli-layer8", "pud xnli-layer8", "pud"]
    claims = zip((*senge2022.PAPER.claims, *rust2023.PAPER.claims), studies, strict=True)
    judged = [(claim, study) for claim, names in claims for study in names.split()]
    tables = {study: claims_table(_results(study)) for study in {study for _, study in judged} - {"pud"}}
    tables["pud"] = pooled_claims([MEASURED / study for study in _PUD])
    for claim, study in judged:
        rows: list[Any] = [row for row in tables[study].rows if row["claim"] == claim.name]
        effects = [
            f"{row['effect'].text} ({row['95% interval'].text})" + f" on {_DATA.get(row['task'])}" * (len(rows) > 1)
            for row in rows
        ]
        counts = Counter(row["verdict"] for row in rows)
        found = [verdict + f" in {count}" * (len(counts) > 1) for verdict, count in counts.most_common()]
        effect = "; ".join(effects) if len(rows) <= 3 else f"{len(rows)} checks, by task, batch and strategy"
        yield [claim.name, f"`{study}`", effect, ", ".join(found).capitalize()]


def linear_head() -> Rows:
    yield ["Data", "Source", *_budgets(*senge2022.EPSILONS)]
    for task in ("ewt", "gum", "wikiann"):
        yield [_DATA[task], "Published", *(f"{float(f1):.2f}" for f1 in senge2022.F1[task][1].split())]
        for study in ("senge2022-cpu", "senge2022-dropout", "senge2022-tuned"):
            wanted = _TEST | {"task": task, "metric": "macro_f1"}
            if any(
                cells := [_spread(study, "scores", 3, 1, epsilon=budget, **wanted) for budget in senge2022.EPSILONS]
            ):
                yield [_DATA[task], f"`{study}`", *cells]


def four_strategies() -> Rows:
    strategies = ("head", "lstm-head", "last2", "encoder")
    yield ["Data", "Batch", *(f"`{name}`" for name in strategies)]
    for task in ("gum", "wikiann", "snli"):
        for batch, model in (("32", "batch32"), ("Large", "large-batch")):
            wanted = _TEST | {"task": task, "model": model, "metric": "macro_f1"}
            cells = [_spread("senge2022-strategies", "scores", 1, 100, strategy=name, **wanted) for name in strategies]
            yield [_DATA[task], batch, *cells]


def two_strategies() -> Rows:
    yield ["Study", "Data", "ε", "`head`", "`encoder`"]
    for study in ("verdict-batch32", "verdict-tuned", "two-strategies"):
        for keys, _ in groups(_results(study).runs, "task", "epsilon"):
            wanted = _TEST | keys | {"metric": "macro_f1"}
            cells = [_spread(study, "scores", 1, 100, strategy=one, **wanted) for one in ("head", "encoder")]
            yield [f"`{study}`", _DATA[keys["task"]], f"{keys['epsilon']:g}", *cells]


def other_rows() -> Rows:
    yield ["Data", "Model", "Source", *_budgets(*senge2022.EPSILONS)]
    for study, task, model, published, column in (
        ("senge2022-imdb", "imdb", "MiniLM, `head`", "BERT, `head`", 1),
        ("senge2022-bilstm", "gum", "BiLSTM, random vectors", "BiLSTM", 0),
        ("senge2022-bilstm", "wikiann", "BiLSTM, random vectors", "BiLSTM", 0),
    ):
        yield [_DATA[task], published, "Published", *(f"{float(f1):.2f}" for f1 in senge2022.F1[task][column].split())]
        wanted = _TEST | {"task": task, "metric": "macro_f1"}
        cells = (_spread(study, "scores", 3, 1, epsilon=budget, **wanted) for budget in senge2022.EPSILONS)
        yield [_DATA[task], model, f"`{study}`", *cells]


def squad() -> Rows:
    yield ["Model and strategy", "Budget", "Token F1", "On answerable questions", "On the others"]
    for keys, _ in groups(_results("senge2022-squad").runs, "model", "strategy", "epsilon"):
        metrics = (f"token_f1{part}" for part in ("", "_answerable", "_unanswerable"))
        cells = (_spread("senge2022-squad", "scores", 3, 1, metric=metric, **_TEST, **keys) for metric in metrics)
        model = "The default" if keys["model"] == "default" else "MiniLM"
        yield [f"{model}, `{keys['strategy']}`", *_budgets(keys["epsilon"]), *cells]


def real_size() -> Rows:
    published = rust2023.ACCURACY["pud"]
    yield ["Source", *(language.replace("mean", "Mean") for language in published)]
    yield ["Published, the mean of the best five runs", *(lines[0].split()[2] for lines in published.values())]
    curve = where(read_csv(MEASURED / "rust2023-cell-partial/curve.csv"), metric="accuracy")
    for keys, rows in groups(curve, "step"):
        scores = rows.set_index("language")["value"]
        yield [f"Ours, step {keys['step']}", *(f"{100 * scores[language]:.1f}" for language in published)]


def pud() -> Rows:
    yield ["Measure", *_budgets(1, 8, math.inf)]
    measures = _ACROSS_LANGUAGES | {"Worst test loss": ("fairness", 2, {"split": "test", "measure": "worst_loss"})}
    measures |= {name: ("compression", 3, {"metric": metric}) for metric, name in _COMPRESSION.items()}
    measures |= {"InfU": ("influence", 5, {"metric": "infu"})}
    measures |= {"InfU on cosines": ("influence", 3, {"metric": "infu_cosine"})}
    for name, (table, digits, wanted) in measures.items():
        yield [name, *(_spread("pud", table, digits, epsilon=epsilon, **wanted) for epsilon in (1, 8, math.inf))]


def alignment() -> Rows:
    yield ["Measure", "Pretrained", "Fine-tuned", "Fine-tuned and aligned"]
    measures: dict[str, tuple[str, int, dict[str, Any]]] = dict(_ACROSS_LANGUAGES)
    for metric, layer in (("precision_at_10", 0), ("precision_at_10", 8), ("cka", 8), ("isoscore", 8)):
        measures[f"{_COMPRESSION[metric]}, layer {layer}"] = ("compression", 3, {"metric": metric, "layer": layer})
    for name, (table, digits, wanted) in measures.items():
        before = _spread("pud-aligned", table, 3, weights="pretrained", **wanted) if table == "compression" else ""
        wanted = wanted | {"epsilon": 8}
        after = [_spread("pud-aligned", table, digits, task=task, **wanted) for task in ("pos", "pos-aligned")]
        yield [name, before, *after]


def tatoeba() -> Rows:
    yield ["Model", "Layer", "Retrieval at 1", *_COMPRESSION.values(), "IsoScore published by Rust and Søgaard"]
    for study, model, layer, published in (
        ("tatoeba", "XLM-R", 0, "0.134"),
        ("tatoeba", "XLM-R", 8, "0.075"),
        ("tatoeba-mbert", "mBERT", 8, ""),
    ):
        cells = [
            _spread(study, "compression", 3 + (metric == "isoscore"), weights="pretrained", layer=layer, metric=metric)
            for metric in ("precision_at_1", *_COMPRESSION)
        ]
        yield [model, str(layer), *cells, published]


def xnli() -> Rows:
    budgets = (1, 8, math.inf)
    yield ["Source", "Measure", *_budgets(*budgets)]
    for split, line in zip(("Validation", "Test"), rust2023.ACCURACY["xnli"]["mean"], strict=True):
        yield ["Published, XLM-R", f"{split} accuracy", *(f"{float(line.split()[at]) / 100:.3f}" for at in (0, 2, 5))]
    measures = _ACROSS_LANGUAGES | {
        f"{name}, layer 8": ("compression", 3, {"metric": key}) for key, name in _COMPRESSION.items()
    }
    for study in ("xnli", "xnli-layer8"):
        for name, (table, digits, wanted) in measures.items():
            if len(getattr(_results(study), table)):
                digits += table == "fairness"
                yield [f"`{study}`", name, *(_spread(study, table, digits, epsilon=one, **wanted) for one in budgets)]


def smoke() -> Rows:
    yield ["Study", "Tasks", "Models and strategies", "Runs", "CPU-minutes"]
    for study, rows in pd.read_csv(MEASURED / "smoke/smoke.csv").groupby("study", sort=False):
        models = {
            model: dict.fromkeys(" ".join(own).split())
            for model, own in rows.groupby("model", sort=False)["strategies"]
        }
        trained = "; ".join(f"{model}: {', '.join(f'`{name}`' for name in names)}" for model, names in models.items())
        yield [
            f"`{study}`",
            ", ".join(distinct(rows, "task")),
            trained,
            str(rows["runs"].sum()),
            f"{rows['cpu_seconds'].max() / 60:.0f}",
        ]


def _of_panel(name: str) -> pd.DataFrame:
    return pd.read_csv(MEASURED / f"panel/{name}.csv")


def _both_budgets(row: Any) -> str:
    return " / ".join(f"{row[f'epsilon {epsilon}']:.1f}" for epsilon in (1, 8))


def panel() -> Rows:
    """`last` is the study that init wrote at commit 8862f66, with a head on the last layer alone."""
    tables = [_of_panel(name).set_index("data") for name in ("last", "mixed", "english")]
    yield ["Data", "Last layer alone", "`init`", "`init --language en`", "TF-IDF, no privacy", "Their CPU-seconds"]
    for name, data in PANEL.items():
        rows, tfidf = [own.loc[name] if name in own.index else None for own in tables], tables[1].loc[name, "tfidf"]
        yield [
            name + " (held out)" * (not data.fitted),
            *("" if row is None else _both_budgets(row) for row in rows),
            f"{tfidf:.1f}" * bool(pd.notna(tfidf)),
            ", ".join(f"{row['cpu_seconds']:.0f}" for row in rows if row is not None),
        ]


def panel_rates() -> Rows:
    yield ["Data", "Strategy", "Steps", "A third of `auto`", "`auto`", "Twice `auto`", "Three times `auto`"]
    for keys, runs in groups(_of_panel("rates"), "data", "strategy", "steps"):
        thirds = (3 * runs["rate"] / adam_rate(keys["strategy"], int(keys["steps"]), private=True)).round()
        scores = (runs.loc[thirds == wanted, "score"].mean() for wanted in (1, 3, 6, 9))
        cells = (f"{score:.1f}" * bool(pd.notna(score)) for score in scores)
        yield [keys["data"], f"`{keys['strategy']}`", f"{keys['steps']:.0f}", *cells]


def warm_start() -> Rows:
    yield ["Data", "Start", "ε = 1 / ε = 8"]
    for _, row in _of_panel("warm").iterrows():
        yield [row["data"], row["start"], _both_budgets(row)]


def recipes() -> Rows:
    yield ["Recipe", "Model", *_budgets(1, 8, math.inf)]
    names = {"pooler": "The pooler, batch 1,024, AdamW", "mean": "Mean pooling"}
    names |= {"centred": "And scaled, centred, full batches", "named": "And the label names"}
    for model in ("multilingual", "English"):
        for task, name in names.items():
            wanted = _TEST | {"task": task, "model": model, "metric": "accuracy"}
            cells = [_spread("banking77-recipes", "scores", 1, 100, epsilon=one, **wanted) for one in (1, 8, math.inf)]
            yield [name, model, *cells]


def tagging() -> Rows:
    yield ["Model", *_budgets(1, math.inf)]
    for model, name in (("MiniLM-6", "The multilingual MiniLM, six layers"), ("BERT-6", "BERT base, six layers")):
        wanted = _TEST | {"model": model, "metric": "macro_f1"}
        yield [name, *(_spread("ewt", "scores", 3, 1, epsilon=epsilon, **wanted) for epsilon in (1, math.inf))]


def strategy_rates() -> Rows:
    yield ["Strategy", "ε = 8, at `auto`", "ε = 8, at another rate", "No privacy, at `auto`"]
    runs = _results("strategy-rates").runs
    for strategy in distinct(runs, "strategy"):
        cells = [f"`{strategy}`", "", "", ""]
        for run in where(runs, strategy=strategy).itertuples():
            private = run.epsilon < math.inf
            automatic = "_lrauto_" in run.run or run.learning_rate == adam_rate(strategy, run.steps, private)
            rate = f" at {run.learning_rate:g}" * (not automatic)
            cells[2 if rate else 1 if private else 3] = f"{run.validation_score:.3f}{rate}"
        yield cells


def e2e() -> Rows:
    budgets = (3, 8, math.inf)
    yield ["Measure", *_budgets(*budgets)]
    for name, metric, *style in (
        ("BLEU", "bleu", 1, 100),
        ("ROUGE-L", "rouge_l", 1, 100),
        ("Perplexity", "perplexity", 2),
    ):
        yield [name, *(_spread("e2e", "scores", *style, epsilon=budget, metric=metric, **_TEST) for budget in budgets)]
    names = {0: "Mean exposure of secrets never planted, in bits", 1: "Planted once"}
    for repeats in (0, 1, 8, 32):
        cells = [_spread("e2e", "exposure", 1, epsilon=budget, repeats=repeats) for budget in budgets]
        yield [names.get(repeats, f"Planted {repeats} times"), *cells]


def _filled(region: re.Match[str]) -> str:
    header, *rows = (f"| {' | '.join(row)} |".replace("  ", " ") for row in globals()[region[2]]())
    return "\n".join([region[1], header, "|---" * (header.count("|") - 1) + "|", *rows, "", region[3]])


def current_pages() -> dict[Path, str]:
    """Each page that has such tables, with its text as it should be."""
    pages = {page: page.read_text(encoding="utf-8") for page in sorted(workflow_root().glob("docs/**/*.md"))}
    return {page: _REGION.sub(_filled, text) for page, text in pages.items() if _REGION.search(text)}


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text, encoding="utf-8")
