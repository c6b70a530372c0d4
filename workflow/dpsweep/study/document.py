"""YAML read with every scalar as text and every key's line, so that `no` stays a language."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chardet
import yaml

from dpsweep.errors import UserError

KeyPath = tuple[str | int, ...]
_MAX_BYTES = 1_000_000
_MAX_VALUES = 200_000
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
"""A study file has too few accented letters to tell one code page from another."""
_NO_BREAK_SPACE = re.compile(r"^(?:[ -]*|[^#\n]*: *)[\xa0\u202f]", re.MULTILINE)
"""In an indent or after a key, as text copied from a web page has them."""


@dataclass
class Document:
    path: Path
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def describe(self, keys: KeyPath, problem: str) -> str:
        """`file:line: key: problem`, at the nearest key that the file holds."""
        known = keys
        while known and known not in self.lines:
            known = known[:-1]
        place = f"{self.path}:{self.lines[known]}" if known else str(self.path)
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
        return f"{place}: {name}: {problem}" if name else f"{place}: {problem}"

    def error(self, keys: KeyPath, problem: str) -> UserError:
        return UserError(self.describe(keys, problem))

    def read(self) -> dict[str, Any]:
        text = self._text()
        try:
            root = yaml.compose(text, Loader=yaml.SafeLoader)
            if not isinstance(root, yaml.MappingNode):
                raise self.error((), "a study file holds keys such as 'name', 'tasks' and 'models'.")
            return self._convert(root, ())
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            advice = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
            line = f":{mark.line + 1}" if mark else ""
            if odd := _NO_BREAK_SPACE.search(text):
                number = text.count("\n", 0, odd.start()) + 1
                advice += f" Line {number} has a no-break space, which YAML reads as a letter. Type a plain space."
            raise UserError(f"{self.path}{line}: not valid YAML: {error.problem}.{advice}") from None
        except (yaml.YAMLError, ValueError) as error:
            raise self.error((), f"not valid YAML: {str(error).splitlines()[0]}.") from None
        except RecursionError:
            raise self.error((), "nested too deeply, or an alias contains itself.") from None

    def _text(self) -> str:
        try:
            with self.path.open("rb") as file:
                raw = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise self.error((), f"cannot be read: {error.strerror}.") from None
        if len(raw) > _MAX_BYTES:
            raise self.error((), "is over 1 MB, too large for a study file.")
        found = chardet.detect(raw, max_bytes=_MAX_BYTES + 1, include_encodings=_ENCODINGS)
        try:
            return raw.decode(found["encoding"] or "utf-8")
        except UnicodeDecodeError:
            raise self.error((), "is not text. Save it as UTF-8.") from None

    def _convert(self, node: yaml.Node, keys: KeyPath) -> Any:
        self.lines.setdefault(keys, node.start_mark.line + 1)
        if len(self.lines) > _MAX_VALUES:
            raise self.error((), f"its aliases expand to over {_MAX_VALUES:,} values.")
        if isinstance(node, yaml.ScalarNode):
            # Elsewhere a blank only leaves something out. Here it would lift a protection, so that takes `null`.
            if not (node.value or node.style) and keys[-2:-1] == ("privacy",):
                raise self.error(keys, "has no value. Give one or remove the key.")
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*keys, index)) for index, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        stated: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"{self.path}:{line}: a key must be a plain name.")
            if key.tag.endswith(":merge"):
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(part, yaml.MappingNode):
                        raise UserError(f"{self.path}:{line}: '<<' must refer to a section with keys.")
                    merged = self._convert(part, keys) | merged
                continue
            self.lines[(*keys, key.value)] = line
            if key.value in stated:
                raise self.error((*keys, key.value), "given twice. Remove one.")
            stated[key.value] = self._convert(value, (*keys, key.value))
        return merged | stated
