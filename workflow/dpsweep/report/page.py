"""The `report` stage: the tables and figures of a study as one page. Its order and prose are in `templates/`."""

import base64
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from dpsweep.files import read_json, write_text
from dpsweep.metrics.audit import contradicts
from dpsweep.report.answer import EPSILON, TO_RELEASE, answer, labels_left_out
from dpsweep.report.formats import read_csv
from dpsweep.report.labels import file_name, setting_label
from dpsweep.report.notes import notes_of
from dpsweep.report.papers.tables import paper_of
from dpsweep.report.results import Results, distinct, groups, where, without_mean
from dpsweep.report.tables.cells import epsilon_cell, number
from dpsweep.report.tables.layout import Row, Table
from dpsweep.report.tables.tradeoffs import tradeoffs
from dpsweep.report.tables.write import all_tables

_MOST_ROWS, _MOST_TRADEOFFS = 120, 12
# Figures of the details are named, not shown, once the page holds this much.
_FIGURE_BYTES = 4_000_000
_PIXELS_PER_DOT = 0.75
_SHOWN = ("length", "batch size", "max length", "clip norm", "optimizer", "seeds", "selection")
_TEST_EXAMPLES, _RANKS, _CHARACTERS = 3, 3, 240


@dataclass(frozen=True)
class Picture:
    name: str
    address: str | None
    width: int


class Page:
    """The templates ask this for their tables and figures. A table or figure that the study has no data for is None."""

    def __init__(self, results: Results, figures: Path) -> None:
        self.results, self.notes, self._figures, self._bytes = results, notes_of(results), figures, 0
        self._tables = {table.name: table for table in all_tables(results)}
        scopes = [results.tasks, *([task] for task in results.tasks)]
        self._shown_as_warnings = {note for scope in scopes for note in self.notes.general(*scope)}

    def table(self, kind: str, *names: str) -> dict[str, Any] | None:
        return self.grid(self._tables.get(file_name(kind, *names) if names else kind))

    def tradeoffs(self, task: str) -> dict[str, Any] | None:
        """A long table keeps its unbeaten rows only."""
        table = self._tables[file_name("tradeoffs", task)]
        if len(table.rows) > _MOST_TRADEOFFS:
            rows = [table.rows[index] for index in table.highlights]
            title = f"{table.title}, the {len(rows)} unbeaten of {len(table.rows)}"
            table = replace(table, title=title, rows=rows, highlights={})
        return self.grid(table)

    def grid(self, table: Table | None) -> dict[str, Any] | None:
        """Lay a table out for the macro `table` of the templates."""
        if not (table and table.rows):
            return None
        notes = [note for note in table.notes if note not in self._shown_as_warnings]
        title, (header, *rows), right, notes = replace(table, rows=table.rows[:_MOST_ROWS], notes=notes).arrange()
        laid_out = {"title": title, "header": header, "rows": rows, "right": right, "notes": notes}
        return vars(table) | laid_out | {"rows_left_out": len(table.rows) - len(rows)}

    def figure(self, kind: str, *names: str, essential: bool = False) -> Picture | None:
        name = file_name(kind, *names) if names else kind
        if not (path := self._figures / f"{name}.png").is_file():
            return None
        png = path.read_bytes()
        width = round(int.from_bytes(png[16:20]) * _PIXELS_PER_DOT)  # A PNG's header starts with its width.
        if not essential and self._bytes + len(png) > _FIGURE_BYTES:
            return Picture(name, None, width)
        self._bytes += len(png)
        return Picture(name, f"data:image/png;base64,{base64.b64encode(png).decode()}", width)

    def tasks_with_tradeoffs(self) -> list[str]:
        return [
            task for task in self.results.tasks if (found := tradeoffs(self.results, task)) and found.offer_a_choice
        ]

    def tasks_with(self, *kinds: str) -> list[str]:
        """List the tasks that have a table of one of these kinds."""
        return [task for task in self.results.tasks if self.kinds_of(task, *kinds)]

    def kinds_of(self, task: str, *kinds: str) -> list[str]:
        return [kind for kind in kinds if file_name(kind, task) in self._tables]

    def languages(self, task: str) -> int:
        scores = where(self.results.summary, task=task, split=self.results.final_split(task))
        return len(distinct(without_mean(scores), "language"))

    def verdicts(self) -> dict[str, Counter[str]]:
        """Count how often each claim got each verdict."""
        counts: dict[str, Counter[str]] = {}
        for row in self._tables["claims"].rows if "claims" in self._tables else ():
            counts.setdefault(str(row["claim"]), Counter())[str(row["verdict"])] += 1
        return counts


def study_table(results: Results) -> Table:
    rows: list[Row] = [
        {"task": task, "model": setup["model"]} | {key: setting_label(setup["settings"].get(key)) for key in _SHOWN}
        for task in results.tasks
        for setup in results.described(task)
    ]
    note = "Selection says which runs of a model, strategy and budget are reported. It looks at validation only."
    return Table("", "What was run", rows, ["task", "model"], [note])


def origin_tables(provenance: dict[str, Any]) -> Iterator[Table]:
    files: list[Row] = []
    models: list[Row] = []
    for folder, origin in sorted(provenance.get("origins", {}).items()):
        kind, _, part = folder.partition("/")
        if kind == "models":
            name, revision = origin["name"] or part, origin["revision"] or "local"
            models.append({"model": name, "revision": revision, "SHA-256 of weights": origin["weights"][:16]})
        else:
            files += [{"used for": part, "file": Path(name).name, "SHA-256": sha[:16]} for name, sha in origin.items()]
    if models:
        yield Table("", "Pretrained models", models)
    if files:
        yield Table("", "Data files", files, ["used for", "file"], ["Hashes are cut to 16 digits."])


def example_table(results: Results, path: Path) -> Table:
    """It shows one run of each cell, so that the table grows with the cells only."""
    examples, rows = read_csv(path), list[Row]()
    for cell in (cell for task in results.tasks for cell in results.cells(task)):
        for _, run in list(groups(where(examples, **cell), "run"))[:1]:
            for _, found in list(groups(run, "test_id"))[:_TEST_EXAMPLES]:
                for example in found.nsmallest(_RANKS, "rank").to_dict("records"):
                    row: Row = {key: cell[key] for key in ("task", "model", "strategy")}
                    row |= {"ε": epsilon_cell(cell["epsilon"]), "held-out example": _shortened(example["test_text"])}
                    row["training example"] = _shortened(example["train_text"])
                    rows.append(row | {"influence": number(example["influence"], ".3g")})
    keys = ["task", "model", "strategy", "ε", "held-out example"]
    note = "TracIn scores from one selected run for each budget. Epsilon does not cover this table."
    return Table("influential_examples", "The most influential training examples", rows, keys, [note])


def _shortened(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}…"


def write_page(*, training_text: bool, tables: Path, figures: Path, out: Path) -> None:
    results = Results(tables)
    # Shared tables have no provenance, so their page has none.
    provenance: dict[str, Any] = read_json(path) if (path := tables / "provenance.json").is_file() else {}
    examples = tables / "influential_examples.csv"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dpsweep.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = Page(results, figures)
    html = environment.get_template("report.html").render(
        name=results.study.get("name") or "Study",
        page=page,
        results=results,
        epsilon_in_words=EPSILON,
        to_release=TO_RELEASE,
        answer=partial(answer, results),
        labels_left_out=partial(labels_left_out, results),
        audit_failed=any(map(contradicts, results.audit.to_dict("records"))),
        suppressed=results.suppressed.to_dict("records"),
        paper=paper_of(results),
        study=page.grid(study_table(results)),
        has_examples=examples.is_file(),
        examples=page.grid(example_table(results, examples)) if training_text and examples.is_file() else None,
        provenance=provenance,
        origins=[page.grid(table) for table in origin_tables(provenance)],
    )
    write_text(out / "report.html", html)
