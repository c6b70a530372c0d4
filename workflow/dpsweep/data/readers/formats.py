"""Telling a file's format from its content and name."""

import re
from pathlib import Path

from dpsweep.data.catalog import NLI
from dpsweep.data.columns import REQUIRED, Roles
from dpsweep.data.content import read_content
from dpsweep.data.readers.conll import ends_in_tag, has_a_word_per_line, read_conll
from dpsweep.data.readers.conllu import read_conllu
from dpsweep.data.readers.delimited import SEPARATORS, Header, find_header, read_delimited
from dpsweep.data.readers.grid import fill
from dpsweep.data.readers.imdb import is_imdb, read_imdb
from dpsweep.data.readers.json_rows import read_json_rows
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.readers.text import decode, split_lines
from dpsweep.data.readers.word_rows import join_word_rows
from dpsweep.data.readers.xlsx import read_xlsx
from dpsweep.errors import UserError

JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
CONLLU_START = re.compile(r"1(-\d+)?(\t[^\t]+){9}\s*")
MAX_LINE = 10_000_000
UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
}


def _is_sure_header(header: Header, lines: list[str], roles: Roles) -> bool:
    """Without a label column to confirm it, a line of text such as `note, please` could pass for a header."""
    if roles.found_in(header.names) == len(REQUIRED[roles.kind]):
        return True
    if any(line.strip() for line in lines[: header.line - 1]) or len(header.names) == 1 or ends_in_tag(header.names):
        return False
    return header.separator == "\t" or " " not in lines[header.line - 1].strip()


def _read_plain_lines(lines: list[str], roles: Roles, table: Table) -> Table:
    role = roles.required[0]
    name = roles.named.get(role, role)
    return table.holding([Row(f"line {number}", {name: line}) for number, line in enumerate(lines, 1)])


def _read_text(text: str, roles: Roles, table: Table) -> Table:
    suffix = Path(table.name).suffix.lower()
    if JSON_START.match(text) or suffix in (".json", ".jsonl", ".ndjson"):
        return read_json_rows(text, table, lists_are_cells=roles.kind == "tagging")
    lines = split_lines(text)
    if max(map(len, lines), default=0) > MAX_LINE:
        number = next(number for number, line in enumerate(lines, 1) if len(line) > MAX_LINE)
        raise UserError(f"{table.path}, line {number}: over {MAX_LINE:,} characters, the limit. Are line ends missing?")
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    if not text.strip():
        return table
    if suffix == ".conllu" or (roles.kind == "tagging" and CONLLU_START.fullmatch(first)):
        return read_conllu(text, table)
    by_number = all(roles.named.get(role, "").isdigit() for role in roles.required)
    header = find_header(lines, lambda names: 0 if by_number else roles.found_in(names))
    has_header = not by_number and roles.filled_by(header.names)
    if not roles.labelled and suffix != ".csv":
        is_sure = has_header and _is_sure_header(header, lines, roles)
        if roles.kind == "tagging" and not is_sure and has_a_word_per_line(lines):
            return read_conll(lines, roles, table)
        if suffix in ("", ".txt") and roles.kind != "qa" and not (is_sure or (by_number and "\t" in first)):
            return _read_plain_lines(lines, roles, table)
    if has_header:
        return read_delimited(lines, header, table)
    if roles.kind == "tagging" and suffix != ".csv":
        return read_conll(lines, roles, table)
    if by_number:
        separator = header.separator if header.line == 1 else max(SEPARATORS, key=first.count)
        names = [str(number) for number in range(1, len(header.names) + 1)]
        return read_delimited(lines, Header(0, separator, names), table)
    cells = first.rstrip().split("\t")
    if roles.kind == "classification" and len(cells) == 3 and cells[2].strip() in NLI:
        # XNLI's layout: no header, and a quote is only ever a character.
        records = ((number, line.split("\t")) for number, line in enumerate(lines, 1))
        return fill(table, ["premise", "hypothesis", "label"], records, "line")
    roles.resolve(header.names, table.path, table.notes)  # Names the missing column.
    return table


def read_table(path: Path, roles: Roles, half: str | None = None) -> Table:
    """`half` chooses between the train and test reviews of an IMDb archive."""
    if is_imdb(path):
        return read_imdb(path, half)
    data = read_content(path)
    for start, problem in UNREADABLE.items():
        if data.startswith(start):
            raise UserError(f"{path} is {problem}.")
    table = Table(path, labelled=roles.labelled)
    if data.startswith(b"PAR1"):
        from dpsweep.data.readers.parquet import read_parquet  # Planning must not wait for pyarrow.

        read_parquet(data, table)
    elif data.startswith(b"PK\x03\x04"):
        read_xlsx(data, roles, table)
    else:
        _read_text(decode(data, path, table.notes), roles, table)
    return join_word_rows(table, roles) if roles.kind == "tagging" else table
