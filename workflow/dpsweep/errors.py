"""The error that users see as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """The input is bad. The message names the file, line or key, and the fix."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """Give a sentence that offers the nearest valid name, or all of them when none is near."""
    names = {name.lower(): name for name in valid}
    nearest = difflib.get_close_matches(wrong.lower(), names, n=1)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}."


def explain(error: Exception) -> str:
    """Give the cause of a failure, for the terminal."""
    if isinstance(error, UserError):
        return str(error)
    if any(sign in str(error) for sign in ("No space left", "Disk quota exceeded")):  # Libraries wrap the OSError.
        return "The disk is full. Finished results are intact: make room, and the same command continues."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {error}"
