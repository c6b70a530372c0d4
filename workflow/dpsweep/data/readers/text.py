"""From bytes to lines, for files as editors and spreadsheets save them."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dpsweep.data.content import check_size, open_content, read_content
from dpsweep.errors import UserError
from dpsweep.study.model import Layout

MAX_LINE = 10_000_000


def tidy(text: str, cr_ends_lines: bool = False) -> str:
    """Give the text with `\\n` as its only line end, and no byte-order mark, which joined files keep at each seam."""
    text = re.sub(r"\r{1,2}\n", "\n", text.removesuffix("\x1a"))
    text = text.replace("\r", "\n") if cr_ends_lines else text
    return re.sub("(?m)^\ufeff+", "", text) if "\ufeff" in text else text


@dataclass
class Text:
    """These are the lines of a file.

    Each pass reads them from the disk, so that a large file is not held beside its rows.
    """

    path: Path
    layout: Layout

    def blocks(self) -> Iterator[str]:
        """Yield runs of whole lines."""
        encoding, line = self.layout.encoding, 1
        try:
            with open_content(self.path) as file, io.TextIOWrapper(file, encoding, newline="\n") as stream:
                while block := tidy(stream.read(2**18) + stream.readline(), self.layout.line_end == "cr"):
                    check_size(self.path, file.tell())
                    line += block.partition("\0")[0].count("\n")
                    if "\0" in block:
                        raise UserError(
                            f"{self.path}, line {line}: holds a zero byte, so this is no text in {encoding}. "
                            "Save it as UTF-8."
                        )
                    yield block
        except UnicodeError as error:
            before = read_content(self.path).decode(encoding, "replace").partition("\ufffd")[0]
            line = before.count("\n") + 1
            raise UserError(
                f"{self.path}, line {line}: not valid {encoding} ({getattr(error, 'reason', error)}). Save all of the "
                "file as UTF-8, or give its encoding with --layout encoding=NAME (in a study, under layout)."
            ) from None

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
