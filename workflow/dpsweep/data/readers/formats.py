"""Telling a file's format from its content and name."""

import re
from pathlib import Path

from dpsweep.data.columns import Roles
from dpsweep.data.content import check_rows, open_content, read_content
from dpsweep.data.readers.conll import ends_in_tag, has_a_word_per_line, read_conll
from dpsweep.data.readers.conllu import read_conllu
from dpsweep.data.readers.delimited import SEPARATORS, Header, find_header, plain_records, read_delimited
from dpsweep.data.readers.grid import HEADER_WITHIN, fill, numbered
from dpsweep.data.readers.imdb import is_imdb, read_imdb
from dpsweep.data.readers.inline import FASTTEXT_LABEL, find_tag_mark, read_fasttext, read_inline_tags
from dpsweep.data.readers.json_rows import read_json_rows
from dpsweep.data.readers.slips import refusing_slips
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.readers.text import Text, read_text
from dpsweep.data.readers.word_rows import join_word_rows
from dpsweep.data.readers.xlsx import read_xlsx
from dpsweep.data.sources.catalog import NLI
from dpsweep.data.spans import find_spans
from dpsweep.errors import UserError

JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
CONLLU_START = re.compile(r"1(-\d+)?(\t[^\t]+){9}\s*")
UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
}


def _is_sure_header(header: Header, lines: list[str], roles: Roles) -> bool:
    """Without a label column to confirm it, a line of text such as `note, please` could pass for a header."""
    if roles.found_in(header.names) == len(roles.reader.required) >= min(2, len(header.names)):
        return True
    if any(line.strip() for line in lines[: header.first - 1]) or len(header.names) == 1 or ends_in_tag(header.names):
        return False
    return header.separator == "\t" or " " not in lines[header.first - 1].strip()


def _read_plain_lines(text: Text, roles: Roles, table: Table) -> Table:
    role = roles.required[0]
    name = roles.named.get(role, role)
    return table.holding(lambda: (Row(f"line {number}", {name: line}) for number, line in enumerate(text, 1)))


def _read_checked(text: Text, header: Header, roles: Roles, table: Table) -> Table:
    rows = read_delimited(text, header, table).rows
    separator, lines = header.separator, text.head(header.last + 20)[header.last :]
    is_spaced = 2 * sum(line.count(separator) == line.count(f"{separator} ") > 0 for line in lines) > len(lines)
    # The checks need the roles, which are found from the rows.
    table.rows = lambda: refusing_slips(rows(), table, separator, roles.kind, is_spaced) if table.roles else rows()
    return table


def _read_text(text: Text, roles: Roles, table: Table) -> Table:
    suffix = Path(table.name).suffix.lower()
    opening = next((block for block in text.blocks() if not block.isspace()), "")
    if JSON_START.match(opening) or suffix in (".json", ".jsonl", ".ndjson"):
        return read_json_rows(text, table, lists_are_cells=roles.reader.by_word)
    if not opening:
        return table
    lines = text.head(HEADER_WITHIN)
    first = next((line for line in text if line.strip() and not line.startswith("#")), "")
    if suffix == ".conllu" or (roles.reader.by_word and CONLLU_START.fullmatch(first)):
        return read_conllu(text, roles, table)
    by_number = roles.go_by_number
    header = find_header(text, lambda names: 0 if by_number else roles.found_in(names))
    has_header = not by_number and roles.filled_by(header.names)
    is_sure = has_header and _is_sure_header(header, lines, roles)
    if roles.target == "label" and not (is_sure or by_number) and FASTTEXT_LABEL.search(first):
        return read_fasttext(text, table)
    if roles.reader.by_word and not is_sure and suffix != ".csv" and (mark := find_tag_mark(lines)):
        return read_inline_tags(text, *mark, roles, table)
    # Rows to predict on, and texts to learn to write, need no second column.
    if (not roles.labelled or len(roles.required) == 1) and suffix != ".csv":
        if roles.reader.by_word and not is_sure and has_a_word_per_line(text):
            return read_conll(text, roles, table)
        if suffix in ("", ".txt") and len(roles.required) == 1 and not (is_sure or (by_number and "\t" in first)):
            return _read_plain_lines(text, roles, table)
    # A column of character spans may have any name, which only its cells show.
    may_hold_spans = roles.reader.by_word and suffix == ".csv" and not by_number and roles.found_in(header.names)
    if has_header or may_hold_spans:
        return _read_checked(text, header, roles, table)
    if roles.reader.by_word and suffix != ".csv":
        return read_conll(text, roles, table)
    if by_number:
        separator = header.separator if header.first == 1 else max(SEPARATORS, key=first.count)
        return _read_checked(text, Header(separator, numbered(len(header.names))), roles, table)
    cells = first.rstrip().split("\t")
    if roles.target == "label" and len(cells) == 3 and cells[2].strip() in NLI:
        check_rows(text.path, text.line_ends)
        xnli = Header("\t", ["premise", "hypothesis", "label"])
        return fill(table, xnli.names, lambda: plain_records(text, xnli), "line")
    roles.resolve(Table(table.path, columns=header.names))  # Names the missing column.
    return table


def _read_file(path: Path, roles: Roles) -> Table:
    with open_content(path) as file:
        opening = file.read(8)
    for start, problem in UNREADABLE.items():
        if opening.startswith(start):
            raise UserError(f"{path} is {problem}.")
    table = Table(path, roles.labelled)
    if opening.startswith(b"PAR1"):
        from dpsweep.data.readers.parquet import read_parquet  # Planning must not wait for pyarrow.

        return read_parquet(read_content(path), table)
    if opening.startswith(b"PK\x03\x04"):
        return read_xlsx(read_content(path), roles, table)
    return _read_text(read_text(path, table.notes), roles, table)


def read_table(path: Path, roles: Roles, half: str | None = None) -> Table:
    """The rows, and the column of each role if there are any. `half` chooses IMDb's train or test reviews."""
    table = read_imdb(path, half) if is_imdb(path) else _read_file(path, roles)
    if not any(row.values for row in table.rows()):
        table.roles = {}
        return table
    if roles.reader.by_word:
        find_spans(table, roles)
    table.roles = roles.resolve(table)
    if roles.reader.by_word and not table.has_spans:
        join_word_rows(table, roles)
    return table
