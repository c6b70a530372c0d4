"""From a cell of any format to a text, an id, a label or a list."""

import ast
import json
import math
import re
import unicodedata
import warnings
from decimal import Decimal
from functools import lru_cache
from typing import Any

MAX_CHARACTERS = 1_000_000
SPACES = " \t\r\n\xa0"
FLOAT = re.compile(r"-?[0-9]{1,15}(\.0+|(\.[0-9]+)?[eE][+-][0-9]{2})")
_WHOLE_NUMBER = re.compile(r"'?\+?(\d{1,100}(?:\.0*|(?:\.\d{1,100})?e\+\d\d)?)")
# A sentence of spaced words, such as `[ 1 2 ]`, is no list.
_PRINTED = re.compile(r"""\[(?! [^,'"]* \]\Z).*\]|\{.*\}|(c?\(['"]|array\(\[).*\)""", re.DOTALL)
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\d.\]})]|True|False)(\s+(?=[-'"\d\[{.]|True|False))?""")
_TURNS = re.compile(
    r"""\s*(array\(|\{['"]\w+['"]: ?)?\[\s*\{(?=[^{]*?['"](role|from|speaker|sender)['"]\s*:)"""
    r"""(?=[^{]*?['"]((content|value|text|message|utterance|parts)['"]\s*:|role['"]\s*:\s*['"](system|user|assistant)['"]))"""
)
ONLY_TO_GENERATE = "To learn the replies, give --kind generation. For any other task, save plain texts."
_YES = {"1", "true", "yes", "y", "t", "x", "checked", "selected", "✓", "✔", "ja", "oui", "sí", "si", "sim"}
_NO = {"", "0", "false", "no", "n", "f", "unchecked", "not selected", "nein", "non", "não"}
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


class BadValue(Exception):
    """What is wrong with a value. The caller adds the file and the line."""

    def __init__(self, problem: str, word: int | None = None) -> None:
        super().__init__(problem)
        self.word = word


class Unusable(Exception):
    """The reason why a row is left out and counted."""


def exact_text(value: Any) -> str:
    if isinstance(value, str) and value.isascii() and len(value) <= MAX_CHARACTERS:
        return value  # The usual case, met once per word.
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | tuple | dict | bytes):
        raise BadValue(f"expected one text or number, found {str(value)[:60]}.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value)
    if len(text) > MAX_CHARACTERS:
        raise BadValue(f"a text of {len(text):,} characters is over the limit of {MAX_CHARACTERS:,}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadValue("the text holds half of a Unicode surrogate pair. Remove or complete it.") from None
    return text


def holds_turns(value: Any) -> bool:
    """Whether the value is a conversation, as chat models' data has it, or one that was printed."""
    return bool(_TURNS.match(value if isinstance(value, str) else str(value)))


def as_text(value: Any) -> str:
    if holds_turns(value):
        raise BadValue(f"this is a conversation. {ONLY_TO_GENERATE}")
    return exact_text(value).strip(SPACES)


def as_name(value: Any) -> str:
    """An id or a language. It stays text: `007` is not `7`."""
    return unicodedata.normalize("NFC", exact_text(value).strip())


def loosely(text: str) -> str:
    """The text without what differs between two typings of it: case, spacing, width and the coding of accents."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def person_id(text: str) -> str:
    """The one spelling of an id, which follows from that id alone.

    `P1000` and `p1000` are one person, and so are `1000`, `1000.0` and `01000`, since Excel and pandas turn one into
    the other. To take two people for one can cost accuracy, but never privacy.
    """
    text = loosely(text.translate(_INVISIBLE)) or text
    if (match := _WHOLE_NUMBER.fullmatch(text)) and (number := Decimal(match[1])) == int(number):
        return str(int(number))
    return text


def as_label(value: Any) -> str:
    """`1` and `1.0` are one label, and so are the spellings that programs give true and false."""
    return _one_spelling(as_name(value))


@lru_cache(maxsize=10_000)
def _one_spelling(label: str) -> str:
    if label in ("True", "TRUE", "False", "FALSE"):
        return label.lower()
    if label.isdecimal():
        return unicodedata.normalize("NFKC", label)  # Full-width digits.
    return str(int(float(label))) if FLOAT.fullmatch(label) and float(label).is_integer() else label


def _printed(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(ast.Name("c"), items):  # The last is R's.
            return list(map(_printed, items))
        case ast.Call(ast.Name("array" | "list") | ast.Attribute(ast.Name("np")), [inner]):
            return _printed(inner)
        case ast.Dict(keys, values):
            return {_printed(key): _printed(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.Name("nan"):
            return None
        case ast.Constant(value) if value is ...:
            raise BadValue("a list was printed with '...' in place of its middle. Save the data as Parquet or JSON.")
    return ast.literal_eval(node)


def nested(value: Any) -> Any:
    """A list or a mapping that a program printed into a cell. Anything else stays as it is."""
    if not isinstance(value, str) or not _PRINTED.fullmatch(value.strip()):
        return value
    text = exact_text(value).strip()
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    # NumPy prints an array with no commas, and Python would join its neighbouring strings into one.
    text = _ITEM.sub(lambda match: match[1] + ("," if match[2] else ""), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _printed(ast.parse(text, mode="eval").body)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value
    return parsed if isinstance(parsed, list | dict) else value


def as_flag(value: Any) -> bool | None:
    """None unless the cell says yes or no. A blank one says no."""
    word = None if isinstance(value, list | dict) else as_label(value).lower()
    return True if word in _YES else False if word in _NO else None


def label_cell(value: Any) -> Any:
    """As `nested`, but Label Studio's choices and a mapping of flags become the list of the labels that apply."""
    if not isinstance(value := nested(value), dict):
        return value
    if isinstance(value.get("choices"), list):
        return value["choices"]
    flags = {name: as_flag(flag) for name, flag in value.items()}
    return value if None in flags.values() else [name for name in flags if flags[name]]


def as_words(value: Any) -> list[str]:
    """A word that is nothing but spaces stays one."""
    return [as_text(word) or exact_text(word) for word in as_list(value)]


def as_list(value: Any) -> list[Any]:
    if isinstance(value := nested(value), list):
        return value
    return [item for item in re.split(r"[ \t\n]+", as_text(value)) if item]
