"""A paper's claims as this study bears them out, and its figures beside ours."""

from collections.abc import Iterator
from typing import Any

from dpsweep.report.labels import budget_label, file_name, setting_label
from dpsweep.report.notes import notes_of
from dpsweep.report.papers import rust2023, senge2022
from dpsweep.report.papers.paper import FAILS, HOLDS, MIN_RUNS, TOO_FEW, Claim, Finding, Paper, our_settings
from dpsweep.report.results import Results, distinct, values_of, where
from dpsweep.report.tables.cells import SPREAD, Cell, average, interval, number
from dpsweep.report.tables.layout import Row, Table

PAPERS = {"rust2023": rust2023.PAPER, "senge2022": senge2022.PAPER}
OURS, PUBLISHED = "this study", "published"
_PLACE = ["task", "model", "strategy"]
_RULE = (
    f"A claim {HOLDS} if the 95% interval of its effect lies above zero. Otherwise it {FAILS} if the interval ends "
    f"below 1 point (for r, below 0.3). With a wider interval, or under {MIN_RUNS} runs at a budget that is compared, "
    f"there are {TOO_FEW}. Intervals cover the variation between runs, not that of the test set, and treat runs "
    "as independent even where they share a seed. Each row is judged alone, so of rows with no real effect "
    "about 1 in 40 will hold by chance."
)


def paper_of(results: Results) -> Paper | None:
    return PAPERS.get(results.study.get("paper") or "")


def claims_table(results: Results) -> Table:
    if (paper := paper_of(results)) is None:
        return Table("claims", "", [])
    rows, explained = list[Row](), []
    for claim in paper.claims:
        rows += (own := [_claim_row(claim, finding) for finding in claim.findings(results)])
        said = f"the effect is {claim.effect}" if own else f"not checked, since it needs {claim.needs}"
        explained.append(f"{claim.name}: {said}.")
    highlights = {i: {HOLDS: "good", FAILS: "bad"}.get(str(row["verdict"]), "") for i, row in enumerate(rows)}
    notes = [_RULE, *explained, *notes_of(results).general(*results.tasks)]
    title = f"The claims of {paper.citation}, checked on this study's runs"
    return Table("claims", title, rows, ["claim", *_PLACE, "compared"], notes, highlights)


def _claim_row(claim: Claim, finding: Finding) -> Row:
    value, low, high = finding.effect
    row: Row = {"claim": claim.name, **{key: finding.place.get(key, "all") for key in _PLACE}}
    row |= {"compared": finding.compared, "effect": number(value, claim.style)}
    return row | {"95% interval": interval(low, high, claim.style), "verdict": claim.verdict(finding)}


def published_tables(results: Results) -> Iterator[Table]:
    if (paper := paper_of(results)) is None:
        return
    notes = notes_of(results)
    for part in paper.published(results):
        rows: list[Row] = []
        for line in part.comparisons:
            if not set(line.published).intersection(distinct(line.ours, "epsilon")):
                continue
            ours: Row = {**line.keys, "source": OURS}
            theirs: Row = {**line.keys, "source": f"{PUBLISHED}, {line.model}"}
            for epsilon, figure in line.published.items():
                warnings = notes.on({"task": part.task, **line.keys, "epsilon": epsilon})
                column = budget_label(epsilon)
                ours[column] = average(values_of(where(line.ours, epsilon=epsilon)), part.style).noted(warnings)
                # A column of its own in the CSV, so that no formula can mistake it for a measurement.
                theirs[column] = Cell(number(figure, part.style).text, {PUBLISHED: figure})
            rows += [ours, theirs]
        if rows:
            legend = (
                f"Rows marked '{PUBLISHED}' are quoted from {paper.citation} ({part.source}) and were not measured "
                f"here; n refers to our runs. {part.remark}"
            ).strip()
            differences = [_differences(results, part.task, model, stated) for model, stated in part.settings.items()]
            yield Table(
                file_name(f"published_{part.name}", part.task),
                f"{part.task}: {part.title}, this study beside {paper.citation}",
                rows,
                [*part.comparisons[0].keys, "source"],
                [legend, *filter(None, differences), SPREAD, *notes.general(part.task)],
                dict.fromkeys(range(1, len(rows), 2), PUBLISHED),
            )


def _differences(results: Results, task: str, model: str, theirs: dict[str, Any]) -> str:
    runs, ours = where(results.runs, task=task, model=model), dict(our_settings(results, task, model))
    ours |= {"strategies": distinct(runs, "strategy"), "learning rates": sorted(distinct(runs, "learning_rate"))}
    ours["data"] = ours.get("data") or "own files"
    for split in ("train", "validation", "test"):
        ours[f"{split} languages"] = sorted(distinct(where(results.data, task=task, split=split), "language"))
    shown = {
        name: (setting_label(ours.get(name)), setting_label(value))
        for name, value in (theirs | {"limit on examples": None}).items()
    }
    differing = [f"{name} {own} (paper: {other})" for name, (own, other) in shown.items() if own != other]
    return f"Our {model} differs from the paper in: {'; '.join(differing)}." if differing else ""
