"""One table, laid out as CSV, Markdown, LaTeX and plain text."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from rich.cells import cell_len

from dpsweep.files import write_text
from dpsweep.report.formats import write_csv
from dpsweep.report.labels import capitalised
from dpsweep.report.tables.cells import Cell

Row = dict[str, str | Cell]
CELL_KEYS = ["model", "strategy", "ε"]

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After \\, a bare [ or * would be read as part of the line break.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "–": "--",
    "†": r"$\dagger$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "∞": r"$\infty$",
    "ε": r"$\varepsilon$",
    "δ": r"$\delta$",
}
_RULES_WITHOUT_BOOKTABS = (
    "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")) + "%"
)


@dataclass
class Table:
    """Text cells are set left and `Cell`s right. The `keys` lead each row and are not repeated.

    A table without rows is not shown.
    """

    name: str
    title: str
    rows: list[Row]
    keys: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    highlights: dict[int, str] = field(default_factory=dict)  # the page's style for some rows, by their index
    verbatim: Collection[str] = ()  # headings that are the user's text, such as labels

    def write(self, folder: Path) -> None:
        write_csv(self.numbers(), folder / f"{self.name}.csv")
        write_text(folder / f"{self.name}.md", self.markdown())
        write_text(folder / f"{self.name}.tex", self.latex())

    def numbers(self) -> pd.DataFrame:
        """Every key stands on every row, and the unrounded numbers have columns of their own."""
        columns: dict[str, list[object]] = {}
        for name in self._columns():
            cells = [_as_cell(row.get(name, Cell(""))) for row in self.rows]
            # Spreadsheets guess the encoding of a CSV, so these headers are ASCII.
            header = re.sub("^ε(?==|$)", "epsilon", name).replace("=∞", "=inf")
            for suffix in dict.fromkeys(suffix for cell in cells for suffix in cell.values):
                columns[f"{header} {suffix}" if suffix else header] = [c.values.get(suffix) for c in cells]
            if any(cell.notes for cell in cells):
                columns[f"{header} note"] = [" ".join(cell.notes) for cell in cells]
        return pd.DataFrame(columns, dtype=object)

    def markdown(self) -> str:
        title, grid, right, notes = self.arrange()
        lines = _padded([[markdown_text(text) for text in row] for row in grid], right)
        rule = ["-" * (cell_len(text) - 1) + (":" if r else "-") for text, r in zip(lines[0], right, strict=True)]
        body = "\n".join(f"| {' | '.join(row)} |" for row in [lines[0], rule, *lines[1:]])
        return "\n\n".join([f"**{markdown_text(title)}**", body, *map(markdown_text, notes)]) + "\n"

    def latex(self) -> str:
        """It is one box with no float, so that it fits in any table environment, and its notes scale with it."""
        title, grid, right, notes = self.arrange()
        grid[0] = [heading if heading in self.verbatim else capitalised(heading) for heading in grid[0]]
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in grid)
        lines = [
            r"\shortstack[l]{%",
            rf"\parbox[b]{{0.9\linewidth}}{{\bfseries\strut {_latex(title)}\strut}} \\",
            _RULES_WITHOUT_BOOKTABS,
            *(rf"\begin{{tabular}}{{{''.join('r' if r else 'l' for r in right)}}}", r"\toprule", header, r"\midrule"),
            *rows,
            *(r"\bottomrule", r"\end{tabular}%"),
            *(rf"\\ \parbox[t]{{0.9\linewidth}}{{\footnotesize\strut {_latex(note)}\strut}}%" for note in notes),
        ]
        return "\n".join([*lines, "}%", ""])

    def text(self) -> str:
        title, grid, right, notes = self.arrange()
        return "\n".join([title, *("  " + "  ".join(row).rstrip() for row in _padded(grid, right)), *notes])

    def _columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def arrange(self) -> tuple[str, list[list[str]], list[bool], list[str]]:
        """Return the title, the grid, its right alignment and the notes. What never varies moves to the title."""
        texts = [{name: _as_cell(cell) for name, cell in row.items()} for row in self.rows]
        constant = [key for key in self.keys[:-1] if len({row[key].text for row in texts}) == 1]
        facts = [f"{key} {texts[0][key].text}" for key in constant]
        counts = {cell.runs for row in texts for cell in row.values()} - {0}
        if len(counts) == 1:
            facts.append(f"n = {min(counts)}")
        columns = [name for name in self._columns() if name not in constant]
        marks = list(dict.fromkeys(note for row in texts for cell in row.values() for note in cell.notes))
        grid, previous = [columns], None
        for row in texts:
            line, repeats = [], previous is not None
            for name in columns:
                cell = row.get(name, Cell(""))
                repeats = repeats and name in self.keys and previous is not None and previous[name] == cell
                mark = ",".join(str(marks.index(note) + 1) for note in cell.notes)
                text = f"{cell.text} ({cell.runs})" if cell.runs and len(counts) > 1 else cell.text
                line.append("" if repeats else f"{text} †{mark}" if mark else text)
            grid.append(line)
            previous = row
        right = [any(isinstance(row.get(name), Cell) for row in self.rows) for name in columns]
        notes = [*self.notes, *(f"†{index} {note}" for index, note in enumerate(marks, 1))]
        title = one_line(f"{self.title} ({'; '.join(facts)})" if facts else self.title)
        return title, [[one_line(text) for text in row] for row in grid], right, [*map(one_line, notes)]


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _as_cell(cell: str | Cell) -> Cell:
    return cell if isinstance(cell, Cell) else Cell(cell, {"": cell})


def _padded(grid: list[list[str]], right: list[bool]) -> list[list[str]]:
    widths = [max(3, *map(cell_len, column)) for column in zip(*grid, strict=True)]

    def pad(text: str, width: int, to_right: bool) -> str:
        space = " " * (width - cell_len(text))
        return space + text if to_right else text + space

    return [list(map(pad, row, widths, right)) for row in grid]


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", text)


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in text.replace("--", "-\0-"))
    return escaped.replace("\0", "{}")
