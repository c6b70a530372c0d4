"""A digest of the code that a module runs: its own, and that of every dpsweep module it imports."""

import ast
from functools import cache
from pathlib import Path

from dpsweep.files import hash_value

PACKAGE = Path(__file__).parent
# These only decide what may run and with which settings, and settings are digested by value.
_NOT_COUNTED = ("dpsweep.study", "dpsweep.cli", "dpsweep.privacy.ledger")


def _source_file(module: str) -> Path | None:
    top, *parts = module.split(".")
    path = PACKAGE.joinpath(*parts).with_suffix(".py")
    return path if top == "dpsweep" and parts and not module.startswith(_NOT_COUNTED) and path.is_file() else None


@cache
def _parse(path: Path) -> tuple[str, list[str]]:
    """A digest that ignores comments, docstrings and layout, and the names that the file imports."""
    tree = ast.parse(path.read_bytes())
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return hash_value(ast.unparse(tree)), imported


def modules_run_by(module: str) -> dict[str, str]:
    found: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in found and (path := _source_file(name)):
            found[name], imported = _parse(path)
            waiting += imported
    return found


@cache
def code_digest(module: str) -> str:
    return hash_value(modules_run_by(module))
