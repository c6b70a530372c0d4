"""From bytes to lines, for files as editors and spreadsheets save them."""

import codecs
import re
from pathlib import Path

from dpsweep.errors import UserError

MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]
# What other code pages look like when read as Windows-1252: long runs of accents, or a symbol or an
# accented capital inside a word.
NOT_WESTERN = re.compile(r"[À-ÿ]{4}|[\x80-\xffŒœŠšŽžŸƒ‚„†‡ˆ‰‹›˜]{6}|[a-z][À-ÞŽŠŸŒƒˆ‡†‰˜‚¡-¬¯-³µ¶¸-¿][a-z]|[a-z]Ž")
UTF8_SEQUENCE = re.compile(rb"[\xc2-\xc5\xce-\xd1\xd7-\xd9][\x80-\xbf]|[\xe0-\xe3][\x80-\xbf]{2}")


def _marked_encoding(data: bytes) -> str | None:
    for mark, encoding in MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) > min(len(data), 4096) / 16:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _as_western(data: bytes) -> str | None:
    try:
        text = data.decode("cp1252")
    except UnicodeDecodeError:
        return None
    lines = [line for line in text.split("\n") if not line.isascii()]
    odd = sum(bool(NOT_WESTERN.search(line)) for line in lines)
    # UTF-8 with a few bad bytes would turn to gibberish throughout.
    return None if odd > len(lines) / 10 or UTF8_SEQUENCE.search(data) else text


def decode(data: bytes, path: Path, notes: list[str]) -> str:
    """The text, with `\\n` as its only line end."""
    encoding = _marked_encoding(data)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        western = None if encoding else _as_western(data)
        if western is None:
            line = data.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{path}, line {line}: not valid {(encoding or 'utf-8').removesuffix('-sig').upper()}, "
                "and the encoding cannot be told safely. Save the file as UTF-8."
            ) from None
        text = western
        notes.append(f"{path.name.removesuffix('.gz')} is not UTF-8 and was read as Windows-1252.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{path}, line {line}: holds a zero byte, so this is no text file. Save it as UTF-8.")
    text = text.removesuffix("\x1a")
    if "\r" in text:
        # A lone CR ends lines only in files that mostly end them so. Elsewhere it would shift later lines.
        text = re.sub(r"\r{1,2}\n", "\n", text)
        if text.count("\r") > text.count("\n"):
            text = text.replace("\r", "\n")
    # Files that were joined keep a byte-order mark at each seam.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this leaves U+2028, U+0085 and their like inside a line."""
    return text.removesuffix("\n").split("\n") if text else []
