"""What `dpsweep inspect` prints."""

import json
from pathlib import Path

from dpsweep.cli.arguments import parse_columns
from dpsweep.data.inspect import inspect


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
