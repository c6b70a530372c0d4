"""A digest of the code that decides a function's result: its own, and all of dpsweep that it names, directly or not.

It leaves out comments, layout, file names, the version of Python, and the wording of messages and of notes on data.
"""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from dpsweep.files import hash_value, write_json
from dpsweep.study.model import Compute

PACKAGE = Path(__file__).parent
_OWN_SOURCE, _ON_IMPORT = Path(__file__).read_bytes(), "on import"
# The digests of version 0.1 have no prefix, and cannot be compared with these.
PREFIX = "v2-"
# These modules decide no result: they store, lock or report.
PLUMBING = (
    *("errors", "files", "lease", "progress", "interruption", "provenance", "code_digest"),
    *(f"privacy.{name}" for name in ("ledger", "entries", "departures")),
)
# Settings are digested by value, so of the classes in these modules only the properties count.
SETTINGS = tuple(f"study.{name}" for name in ("model", "settings", "fields", "grid"))
# In these packages, what is added to `notes` goes to a file that is no part of a result.
_TAKE_NOTES = ("dpsweep.data.", "dpsweep.tasks.")
# Each of these functions takes this constant from any module of its package.
_LOOK_UPS = {"dpsweep.models.readouts.readout_named": "READOUT", "dpsweep.models.backbones.backbone_class": "BACKBONE"}


def _is_notes(node: ast.AST) -> bool:
    match node:
        case ast.Name("notes") | ast.Attribute(_, "notes") | ast.Subscript(_, ast.Constant("notes")):
            return True
    return False


def _is_text(node: ast.AST) -> bool:
    if isinstance(node, ast.IfExp):
        return _is_text(node.body) and _is_text(node.orelse)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


@dataclass
class _Reading:
    """This is one pass over some code. `named` collects the full names that it uses outside its messages."""

    module: "_Module"
    named: set[str] = field(default_factory=set)
    _texts: list[tuple[str, ast.expr]] = field(default_factory=list)

    def digest(self, code: object) -> str:
        """A local variable that holds text counts only if something other than a message reads it."""
        parts = [self._canonical(code)]
        while read := [text for text in self._texts if self.module.full_name(text[0]) in self.named]:
            self._texts = [text for text in self._texts if text not in read]
            parts += [self._canonical(value) for _, value in read]
        # A library's function counts by its name, so that taking another in its place shows.
        return hash_value([parts, sorted(name for name in self.named if not name.startswith("dpsweep."))])

    def _canonical(self, node: object, local: bool = False) -> object:
        if isinstance(node, list):
            return [part for item in node if (part := self._canonical(item, local)) is not None]
        if not isinstance(node, ast.AST):
            return None if node is None else ascii(node)
        match node:
            case ast.Name(name):
                self.named.add(self.module.full_name(name))
                return name
            case ast.Attribute(ast.Name(name), attribute) if name in self.module.imported:
                self.named.add(f"{self.module.imported[name]}.{attribute}")
            case ast.Expr(ast.Constant()) | ast.Constant("") | ast.Import() | ast.ImportFrom():
                return None
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("_log")))):
                return None
            case ast.Expr(ast.Call(ast.Attribute(notes))) | ast.AugAssign(notes) if _is_notes(notes):
                if self.module.name.startswith(_TAKE_NOTES):
                    return None
            case ast.Raise(error):
                return ["raise", ast.unparse(error.func) if isinstance(error, ast.Call) else None]
            case ast.Assign([ast.Name(name)], value) if local and _is_text(value):
                self._texts.append((name, value))
                return ["text", name]
        local = isinstance(node, ast.FunctionDef) or (local and not isinstance(node, ast.ClassDef))
        fields = ((name, self._canonical(value, local)) for name, value in ast.iter_fields(node))
        return [type(node).__name__, *([name, value] for name, value in fields if value)]


@dataclass
class _Module:
    """`on_import` holds what the module does besides defining names, such as entering a function in a table."""

    name: str
    defined: dict[str, list[ast.stmt]] = field(default_factory=dict)
    imported: dict[str, str] = field(default_factory=dict)
    on_import: list[ast.stmt] = field(default_factory=list)

    def full_name(self, name: str) -> str:
        return self.imported.get(name) or f"{self.name}.{name}"

    def add(self, statement: ast.stmt) -> None:
        match statement:
            case ast.ClassDef(name, body=body) if self.name.removeprefix("dpsweep.") in SETTINGS:
                methods = (node for node in body if isinstance(node, ast.FunctionDef))
                self.defined[name] = [node for node in methods if "property" in _decorators(node)]
            case ast.FunctionDef(name) | ast.ClassDef(name):
                self.defined[name] = [statement]
                if any(decorator.partition(".")[0] in self.defined for decorator in _decorators(statement)):
                    self.on_import.append(statement)
            case ast.Import() | ast.ImportFrom() | ast.If(ast.Name("TYPE_CHECKING")) | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(ast.Call(ast.Name("register_kind"))):  # A job gets the digest of its own kind alone.
                pass
            case _:
                stored = [node for node in ast.walk(statement) if type(getattr(node, "ctx", None)) is ast.Store]
                for name in (node.id for node in stored if isinstance(node, ast.Name)):
                    self.defined.setdefault(name, []).append(statement)
                assigns_names = all(isinstance(node, ast.Name | ast.Tuple) for node in stored)
                if not (isinstance(statement, ast.Assign | ast.AnnAssign) and assigns_names):
                    self.on_import.append(statement)


def _decorators(node: ast.FunctionDef | ast.ClassDef) -> list[str]:
    return [ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list]


def _statements(nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in nodes:
        yield node
        for part in ("body", "orelse", "handlers", "finalbody", "cases"):
            yield from _statements(getattr(node, part, []))


class _Summary(BaseModel):
    """`parts` holds the digest of each definition of a module, with all that it names."""

    imported: dict[str, str]
    parts: dict[str, tuple[str, set[str]]] = {}


def _summarise(name: str, source: bytes) -> _Summary:
    statements, module = ast.parse(source).body, _Module(name)
    for node in _statements(statements):
        if isinstance(node, ast.ImportFrom):
            module.imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for statement in statements:
        module.add(statement)
    summary = _Summary(imported=module.imported)
    for part, code in (module.defined | {_ON_IMPORT: module.on_import}).items():
        if code:
            summary.parts[part] = (reading := _Reading(module)).digest(code), reading.named
    return summary


@cache
def _parse(module: str) -> _Summary | None:
    """Reading all code takes seconds, so summaries are cached under the hash of their source and of this module."""
    top, *parts = module.split(".")
    place = PACKAGE.joinpath(*parts)
    files = (file for file in (place.with_suffix(".py"), place / "__init__.py") if file.is_file())
    if top != "dpsweep" or ".".join(parts) in PLUMBING or (file := next(files, None)) is None:
        return None
    source = file.read_bytes()
    stored = Compute().cache_dir / "code" / f"{module}-{hashlib.sha256(_OWN_SOURCE + source).hexdigest()}.json"
    with suppress(OSError, ValueError):
        return _Summary.model_validate_json(stored.read_bytes())
    summary = _summarise(module, source)
    with suppress(OSError):
        write_json(stored, summary.model_dump(mode="json"))
    return summary


@cache
def code_run_by(name: str, without: tuple[str, ...] = ()) -> dict[str, str]:
    """Give the digests of the definitions and modules that are reached, by full name, but for the modules `without`."""
    found: dict[str, str] = {}
    waiting, seen = [name], {name}
    while waiting:
        module, _, own = (name := waiting.pop()).rpartition(".")
        if module.removeprefix("dpsweep.") in without or (parsed := _parse(module)) is None:
            continue
        named = {parsed.imported[own]} if own in parsed.imported else set()
        if own in parsed.parts:
            found[name], named = parsed.parts[own]
            if effects := parsed.parts.get(_ON_IMPORT):
                found[module], named = effects[0], named | effects[1]
        if name in _LOOK_UPS:
            files = PACKAGE.joinpath(*module.split(".")[1:]).glob("*.py")
            named = named | {f"{module}.{file.stem}.{_LOOK_UPS[name]}" for file in files}
        waiting += named - seen
        seen |= named
    return found


@cache
def code_digest(name: str, without: tuple[str, ...] = ()) -> str:
    """It holds no module's name, so moving a file changes none."""
    return PREFIX + hash_value(sorted(code_run_by(name, without).values()))
