"""The arguments and the output of `dpsweep inspect`."""

import json
from pathlib import Path
from typing import get_args

from dpsweep.data.inspect import inspect
from dpsweep.errors import UserError, suggest
from dpsweep.study.model import Role


def parse_columns(options: list[str]) -> dict[str, str]:
    columns = {}
    for option in options:
        role, _, name = option.partition("=")
        if role not in get_args(Role) or not name:
            raise UserError(f"--column takes ROLE=NAME, not '{option}'. {suggest(role, get_args(Role))}")
        columns[role] = name
    return columns


def show_file(file: Path, kind: str, column_options: list[str], as_json: bool) -> None:
    found = inspect(file, kind, parse_columns(column_options))
    if as_json:
        print(json.dumps(found, ensure_ascii=False))
        return
    print(f"{found['examples']:,} examples, {found['words']:,} words")
    for title in ("labels", "dropped"):
        if found[title]:
            print(f"\n{title.capitalize()}")
        for name, count in found[title].items():
            print(f"{count:>12,}  {name}")
