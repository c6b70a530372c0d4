"""From a cell of any format to a text, an id, a label or a list."""

import ast
import json
import math
import re
import unicodedata
import warnings
from typing import Any

MAX_CHARACTERS = 1_000_000
SPACES = " \t\r\n\xa0"
WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class BadValue(Exception):
    """What is wrong with a value. The caller adds the file and the line."""


def exact_text(value: Any) -> str:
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


def as_text(value: Any) -> str:
    return exact_text(value).strip(SPACES)


def as_name(value: Any) -> str:
    """An id or a language. It stays text: `007` is not `7`."""
    return unicodedata.normalize("NFC", exact_text(value).strip())


def as_label(value: Any) -> str:
    """`1` and `1.0` are one label, and so are the spellings that programs give true and false."""
    label = as_name(value)
    if label in ("True", "TRUE", "False", "FALSE"):
        return label.lower()
    return match[1] if (match := WHOLE_NUMBER.fullmatch(label)) else label


def nested(value: Any) -> Any:
    """A list or mapping that JSON or pandas wrote into a cell as text. Anything else stays as it is."""
    if not isinstance(value, str) or value.strip()[:1] + value.strip()[-1:] not in ("[]", "{}"):
        return value
    text = exact_text(value).strip()
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    # NumPy prints an array with no commas, and Python would join its neighbouring strings into one.
    string = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
    text = re.sub(rf"({string})(\s+(?=['\"]))?", lambda match: match[1] + ("," if match[2] else ""), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value
    return parsed if isinstance(parsed, list | dict) else value


def as_list(value: Any) -> list[Any]:
    value = nested(value)
    if isinstance(value, list):
        return value
    return [item for item in re.split(r"[ \t\n]+", as_text(value)) if item]
