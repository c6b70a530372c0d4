"""Telling a file's format from its name and content."""

from pathlib import Path

from dpsweep.data.columns import Roles
from dpsweep.data.content import read_content
from dpsweep.data.readers.conllu import read_conllu
from dpsweep.data.readers.imdb import is_imdb, read_imdb
from dpsweep.data.readers.table import Table
from dpsweep.data.readers.text import decode


def read_table(path: Path, roles: Roles, half: str | None = None) -> Table:
    if is_imdb(path):
        return read_imdb(path, half)
    table = Table(path)
    return read_conllu(decode(read_content(path), path, table.notes), table)
