"""Telling a file's format, encoding and dialect from its content and name.

Not by csv.Sniffer or clevercsv: both miss a header under a title, and clevercsv accepts a quote that never closes.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from dpsweep.data.columns import MissingColumn, Roles
from dpsweep.data.content import open_content, read_content
from dpsweep.data.finding.words import find_conll, find_inline_tags, find_tags, find_word_rows, has_a_word_per_line
from dpsweep.data.readers.delimited import header_of, records
from dpsweep.data.readers.folders import files_in, is_imdb, reviews_of, text_files
from dpsweep.data.readers.formats import FASTTEXT_LABEL, add_nested_keys, read_rows
from dpsweep.data.readers.json_rows import CHOICES
from dpsweep.data.readers.text import Text
from dpsweep.data.readers.words import ends_in_tag
from dpsweep.data.readers.xlsx import read_sheets, read_xlsx
from dpsweep.data.sources.catalog import NLI
from dpsweep.data.table import Table, how_to_name, how_to_rule_out, how_to_state, is_blank, plain, typed
from dpsweep.data.values import ONLY_TO_GENERATE, BadValue, holds_turns, nested
from dpsweep.errors import UserError
from dpsweep.study.model import Layout

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
CONTAINERS = ("parquet", "xlsx", "arrow", "imdb", "folders", "brat")
_HEADER_WITHIN = 50
_NESTED_KEYS = 50
_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_CONLLU_START = re.compile(r"1(-\d+)?(\t[^\t]+){9}\s*")
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
}


class HoldsConversations(MissingColumn):
    """The file has conversations in place of the columns that are needed."""


class Header(NamedTuple):
    separator: str
    names: list[str]
    first: int
    last: int


def _find_encoding(data: bytes, table: Table) -> None:
    """ASCII is left at UTF-8, since the file's next version may hold more."""
    if "encoding" in table.layout.model_fields_set or (data.isascii() and b"\0" not in data):
        return
    from chardet import EncodingEra, detect

    # English with one sign such as ½ or ® would pass for the pages that are left out.
    pages = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO | EncodingEra.LEGACY_MAC
    found = detect(data, False, pages, max_bytes=len(data), prefer_superset=True, exclude_encodings=["iso8859-15"])
    table.guess(encoding=(found["encoding"] or "utf-8").lower().removesuffix("-sig"))
    if not table.layout.encoding.startswith("utf"):
        table.notes.append(f"{table.name} is not UTF-8 and was read as {table.layout.encoding}.")


def find_text(table: Table) -> Text:
    _find_encoding(read_content(table.path), table)
    # A lone CR ends lines only in files that mostly end them so. Elsewhere it would shift later lines.
    if sum(block.count("\r") - block.count("\n") for block in Text(table.path, table.layout).blocks()) > 0:
        table.guess(line_end="cr")
    return Text(table.path, table.layout)


def _header_rank(roles_found: int, position: int, names: list[str]) -> tuple[int, int, bool]:
    """The header is the first row that names the most roles; where none names any, the first with several cells."""
    return roles_found, -position if roles_found else 0, len(names) > 1


def find_header(text: Text, score: Callable[[list[str]], int]) -> Header:
    layout, stated, candidates = text.layout, text.layout.model_fields_set, []
    firsts = [max(layout.header, 1)] if "header" in stated else range(1, _HEADER_WITHIN + 1)
    lines = text.head(firsts[-1] + _HEADER_WITHIN)
    for first in firsts:
        for separator in layout.separator if "separator" in stated and layout.separator else _SEPARATORS:
            names, length = header_of(lines[first - 1 :], separator)
            candidates.append(Header(separator, names, first, first + length - 1))
    return max(candidates, key=lambda header: _header_rank(score(header.names), header.first, header.names))


def _is_quoted_tsv(text: Text, header: Header) -> bool:
    """In most TSV files a quote is just a character, but spreadsheets and pandas quote as in CSV."""

    def every(test: Callable[[list[str]], object], quotes: bool = False) -> bool:
        return all(test(cells) for _, cells in records(text, header.last, "\t", quotes) if any(cells))

    def is_whole(cells: list[str]) -> bool:
        return len(cells) == len(header.names) and not any("\n" in cell and "\t" in cell for cell in cells)

    if every(lambda cells: '"' not in "".join(cells)):
        return False
    try:
        # Only quoted tabs and line breaks can make such rows whole.
        if not every(is_whole) and every(is_whole, quotes=True):
            return True
        # In a single column any line is a whole row, so there it takes many quoted line breaks.
        texts = records(text, header.last, "\t", quotes=True) if len(header.names) == 1 else ()
        if sum("\n" in "".join(cells) for _, cells in texts) > 5:
            return True
    except UserError:
        return False
    if not every(lambda cells: all(_QUOTED.fullmatch(cell) for cell in cells if '"' in cell)):
        return False
    return (
        any('"' in line for line in text.head(header.last)[header.first - 1 :])
        or every(lambda cells: all(re.search('[",;]', cell[1:-1]) for cell in cells if '"' in cell))
        or (every(lambda cells: '"' in "".join(cells)) and len(text.head(header.last + 2)) > header.last + 1)
    )


def _note_skipped(table: Table, above_header: Iterable[Iterable[Any]]) -> None:
    if count := sum(not is_blank(cells) for cells in above_header):
        table.notes.append(f"{table.name}: rows above the header were skipped ({count}).")


def find_dialect(text: Text, header: Header, table: Table) -> None:
    _note_skipped(table, (line.split(header.separator) for line in text.head(max(header.first - 1, 0))))
    # One column does not show its separator, so a comma may be text.
    separator = "" if len(header.names) == 1 and table.suffix == ".csv" else header.separator
    quotes = separator != "\t" or _is_quoted_tsv(text, header)
    table.guess(format="csv", header=header.first, separator=separator, quotes=quotes)


def _is_sure_header(header: Header, lines: list[str], roles: Roles) -> bool:
    """Without a label column to confirm it, a line of text such as `note, please` could pass for a header."""
    if roles.found_in(header.names) == len(roles.reader.required) >= min(2, len(header.names)):
        return True
    if any(line.strip() for line in lines[: header.first - 1]) or len(header.names) == 1 or ends_in_tag(header.names):
        return False
    return header.separator == "\t" or " " not in lines[header.first - 1].strip()


def _holds_paragraphs(text: Text) -> bool:
    """Whether blank lines part the file into many runs of lines. The lines of one run are likely one person's."""
    lines = text.head(2000)
    runs = [run for run in re.split(r"\n\s*\n", "\n".join(lines).strip()) if "\n" in run]
    return len(runs) > 2 and 4 * sum(run.count("\n") + 1 for run in runs) > sum(map(bool, map(typed, lines)))


def _find_text_format(text: Text, roles: Roles, table: Table) -> str:
    suffix, by_word = table.suffix, roles.reader.by_word
    opening = next((block for block in text.blocks() if not block.isspace()), "")
    if _JSON_START.match(opening) or suffix in JSON_SUFFIXES or not opening:
        return "json"
    first = next((line for line in text if line.strip() and not line.startswith("#")), "")
    if suffix == ".conllu" or (by_word and _CONLLU_START.fullmatch(first)):
        return "conllu"
    by_number, lines = roles.go_by_number, text.head(_HEADER_WITHIN)
    header = find_header(text, lambda names: 0 if by_number else roles.found_in(names))
    has_header = not by_number and roles.filled_by(header.names)
    is_sure = has_header and _is_sure_header(header, lines, roles)
    if roles.target == "label" and not (is_sure or by_number) and FASTTEXT_LABEL.search(first):
        return "fasttext"
    if by_word and not is_sure and suffix != ".csv" and find_inline_tags(lines, table):
        return "inline"
    # Rows to predict on, and texts to learn to write, need no second column.
    if (not roles.labelled or len(roles.required) == 1) and suffix != ".csv":
        if by_word and not is_sure and has_a_word_per_line(text):
            return "conll"
        if suffix in ("", ".txt") and len(roles.required) == 1 and not (is_sure or (by_number and "\t" in first)):
            return "paragraphs" if _holds_paragraphs(text) else "lines"
    # A column of character spans may have any name, which only its cells show.
    if has_header or (by_word and suffix == ".csv" and not by_number and roles.found_in(header.names)):
        return "csv"
    if by_word and suffix != ".csv":
        return "conll"
    cells = first.rstrip().split("\t")
    if not by_number and roles.target == "label" and len(cells) == 3 and cells[2].strip() in NLI:  # XNLI's own.
        table.roles = {"text": "1", "text_pair": "2", "label": "3"}
        table.guess(header=0, separator="\t", quotes=False)
    elif not (by_number or roles.found_in(header.names) or "{" in opening):  # A cell may hold keys of its own.
        roles.resolve(Table(table.path, Layout(format="csv"), columns=header.names))  # This names the missing column.
    return "csv"


def _find_text_layout(table: Table, roles: Roles) -> None:
    text = find_text(table)
    table.guess(format=table.layout.format or _find_text_format(text, roles, table))
    if table.layout.format == "inline":
        find_inline_tags(text.head(_HEADER_WITHIN), table)
    elif table.layout.format == "conll":
        find_conll(roles, table)
    elif table.layout.format == "csv":
        header = find_header(text, lambda names: 0 if roles.go_by_number else roles.found_in(names))
        if roles.go_by_number or not table.layout.header:
            first = next((line for line in text if line.strip()), "")
            separator = header.separator if header.first == 1 else max(_SEPARATORS, key=first.count)
            header = Header(separator, header.names, 0, 0)
        find_dialect(text, header, table)


def _find_sheet(table: Table, roles: Roles) -> None:
    sheets = read_sheets(table.path)
    headers = [
        (title, number, list(map(typed, cells)))
        for title, rows in sheets.items()
        for number, cells in enumerate(rows[:_HEADER_WITHIN], 1)
        if not is_blank(cells) and table.layout.sheet in (None, title)
    ]
    if len(fitting := list({title: None for title, _, names in headers if roles.filled_by(names)})) > 1:
        raise UserError(
            f"{table.path} has data in several sheets ({', '.join(fitting)}). "
            f"{how_to_state(sheet=fitting[0])} Or keep one in each file."
        )
    if headers:
        title, number, names = max(headers, key=lambda header: _header_rank(roles.found_in(header[2]), *header[1:]))
        table.guess(sheet=title, header=0 if roles.go_by_number and not roles.filled_by(names) else number)
        _note_skipped(table, sheets[title][: max(table.layout.header - 1, 0)])
    read_xlsx(table, sheets)


def _container(path: Path) -> str | None:
    """The format, if the file is no plain text."""
    if is_imdb(path):
        return "imdb"
    if path.is_dir():
        names = files_in(path)
        if names.keys() & {"state.json", "dataset_dict.json"}:
            return "arrow"
        if 2 * len(text_files(path)) <= sum(not name.endswith((".ann", ".conf")) for name in names):
            raise UserError(
                f"{path} is no folder of text files, of brat's files or of a saved data set. Name one file in it."
            )
        return "brat" if any(name.endswith(".ann") for name in names) else "folders"
    with open_content(path) as file:
        opening = file.read(8)
    for start, problem in _UNREADABLE.items():
        if opening.startswith(start):
            raise UserError(f"{path} is {problem}.")
    return {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xff\xff\xff\xff": "arrow"}.get(opening[:4])


def _further_headers(table: Table) -> Iterator[int]:
    """A survey's export repeats its header in words, and Qualtrics once more as ids."""
    filled = (row for row in table.rows() if row.values)
    for count, row in enumerate(islice(filled, 2 if table.layout.header else 0), 1):
        cells = {name: str(cell) for name, cell in row.values.items() if name}
        repeats = sum(plain(cell) == plain(name) and cell != name for name, cell in cells.items())
        if any(cell.startswith("ImportId", 2) or cell == "Open-Ended Response" for cell in cells.values()) or (
            repeats > 1 and count == 1
        ):
            yield count


def _nested_names(name: str, cell: Any) -> Iterator[str]:
    with suppress(BadValue):
        for key, inner in mapping.items() if isinstance(mapping := nested(cell), dict) else ():
            yield from _nested_names(f"{name}.{key}", inner) if isinstance(inner, dict) else [f"{name}.{key}"]


def _find_nested_keys(table: Table, roles: Roles) -> None:
    """Those that the user named, and those of the first row, by which a question or a message can name them."""
    taken = {column for role in roles.all for column in roles.matches(role, table.columns)[:1]}
    cells = {name: cell for row in table.head(int(roles.labelled)) for name, cell in row.values.items()}
    found = [key for name, cell in cells.items() if name not in (*taken, CHOICES) for key in _nested_names(name, cell)]
    add_nested_keys(table, [*roles.named.values(), *table.layout.label_columns, *found[:_NESTED_KEYS]])


def _check_conversations(table: Table, roles: Roles) -> None:
    """Ask about those that play no role, and refuse them where they are all that there is to learn from."""
    rows = table.head(50) if roles.labelled else []
    taken = {column for role in roles.all for column in roles.matches(role, table.columns)[:1]}
    for column in (name for name in table.columns if name not in (*roles.unused, *table.roles.values())):
        if not any(holds_turns(row.values.get(column)) for row in rows):
            continue
        is_for_generation = bool(roles.reader.may_share_a_column)
        advice = "To learn their replies, name that column as both the prompt and the completion."
        problem = f"{table.path}: '{column}' holds conversations. {advice if is_for_generation else ONLY_TO_GENERATE}"
        if not (is_for_generation or roles.filled_by(table.columns)):
            raise HoldsConversations(problem)
        if column not in taken:
            table.questions.append(f"{problem} If the column plays no role, {how_to_rule_out(column)}")


def _ask_about_fields(table: Table) -> None:
    """Label Studio keeps the answers to all its questions in one list."""
    if table.roles.get("label") == "label" and CHOICES in table.columns and "label" not in table.named:
        fields = dict.fromkeys(name for row in table.head() for name in row.values.get(CHOICES) or ())
        if len(fields) > 1:
            answers = " Or: ".join(how_to_name(label=f"{CHOICES}.{name}") for name in fields)
            table.questions.append(
                f"{table.path}: the annotations answer several questions. Which gives the label? {answers} "
                f"For all of them together: {how_to_name(label='label')}"
            )


def find_table(path: Path, roles: Roles, stated: Layout | None = None, half: str | None = None) -> Table:
    """The rows, with the layout and the columns by which they are read. What the user `stated` is not guessed."""
    table = roles.table(path, stated or Layout())
    if container := _container(path):
        table.guess(format=container)
    else:
        _find_text_layout(table, roles)
    if container == "imdb":
        _find_encoding(b"\n".join(review for _, review in reviews_of(path)), table)
    elif container in ("folders", "brat"):
        _find_encoding(b"".join(map(read_content, text_files(path).values())), table)
    if container == "xlsx":
        _find_sheet(table, roles)
    else:
        read_rows(table, roles, half)
    if table.layout.format in ("csv", "xlsx") and (further := max(_further_headers(table), default=0)):
        table.guess(skip=further)
        table.notes.append(f"{table.name}: rows that repeat the header in other words were skipped ({further}).")
    if not any(row.values for row in table.rows()):
        table.roles = {}
        return table
    _find_nested_keys(table, roles)
    roles.reader.find_columns(table, lambda role: roles.matches(role, table.columns))
    _check_conversations(table, roles)
    if roles.reader.by_word:
        find_tags(table, roles)
    table.roles = roles.resolve(table)
    _ask_about_fields(table)
    if roles.reader.by_word and not table.layout.spans:
        find_word_rows(table)
    return table
