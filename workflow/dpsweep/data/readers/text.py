"""From bytes to lines, for files as editors and spreadsheets save them."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dpsweep.data.content import open_content, read_content
from dpsweep.errors import UserError

MAX_LINE = 10_000_000
_SEVEN_BIT = ("utf-7", "hz", "iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr")
"""Plain ASCII can pass for these."""


def find_encoding(data: bytes, path: Path, notes: list[str]) -> str:
    import chardet

    found = chardet.detect_all(data, max_bytes=len(data) + 1, prefer_superset=True, exclude_encodings=_SEVEN_BIT)
    # English with one sign such as ½ or ® fits many code pages about equally, so a near tie goes to the usual one.
    best = max(found, key=lambda each: each["confidence"] * (1.02 if each["encoding"] == "Windows-1252" else 1))
    encoding = best["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf") and not data.isascii():
        # chardet takes UTF-8 with one bad byte for a code page, as confidently as a sound file. All would be gibberish.
        sound = len(data.decode("utf-8", "ignore").encode())
        if sound - len(data.decode("ascii", "ignore")) > len(data) - sound:
            raise _undecodable(data, "utf-8", path)
        notes.append(f"{path.name.removesuffix('.gz')} is not UTF-8 and was read as {encoding}.")
    return encoding


def _undecodable(data: bytes, encoding: str, path: Path) -> UserError:
    text = data.decode(encoding, "replace")
    line = text.count("\n", 0, text.find("\ufffd")) + 1
    return UserError(
        f"{path}, line {line}: not valid {encoding.upper().removesuffix('-SIG')}, unlike the rest of the file. "
        "Save all of it in one encoding, best UTF-8."
    )


def tidy(text: str, cr_ends_lines: bool = False) -> str:
    """With `\\n` as the only line end, and without the byte-order mark that joined files keep at each seam."""
    text = re.sub(r"\r{1,2}\n", "\n", text.removesuffix("\x1a"))
    return (text.replace("\r", "\n") if cr_ends_lines else text).lstrip("\ufeff").replace("\n\ufeff", "\n")


@dataclass
class Text:
    """The lines of a file. Each pass reads them from the disk, so that a large file is not held beside its rows."""

    path: Path
    encoding: str
    cr_ends_lines: bool = False
    line_ends: int = 0

    def blocks(self) -> Iterator[str]:
        """Runs of whole lines."""
        with open_content(self.path) as file, io.TextIOWrapper(file, self.encoding, newline="\n") as stream:
            while block := tidy(stream.read(2**18) + stream.readline(), self.cr_ends_lines):
                yield block

    def __iter__(self) -> Iterator[str]:
        # Unlike `str.splitlines`, this leaves U+2028, U+0085 and their like inside a line.
        lines = (line for block in self.blocks() for line in block.removesuffix("\n").split("\n"))
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE:
                raise UserError(
                    f"{self.path}, line {number}: over {MAX_LINE:,} characters, the limit. Are line ends missing?"
                )
            yield line

    def head(self, count: int) -> list[str]:
        return list(islice(self, count))


def read_text(path: Path, notes: list[str]) -> Text:
    data = read_content(path)
    text = Text(path, find_encoding(data, path, notes))
    returns = 0
    try:
        for block in text.blocks():
            if "\0" in block:
                line = text.line_ends + block.count("\n", 0, block.index("\0")) + 1
                raise UserError(f"{path}, line {line}: holds a zero byte, so this is no text file. Save it as UTF-8.")
            text.line_ends += block.count("\n")
            returns += block.count("\r")
    except UnicodeError:
        raise _undecodable(data, text.encoding, path) from None
    # A lone CR ends lines only in files that mostly end them so. Elsewhere it would shift later lines.
    if returns > text.line_ends:
        text.cr_ends_lines, text.line_ends = True, text.line_ends + returns
    return text
