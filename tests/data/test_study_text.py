"""A study file, from bytes to keys."""

import pytest

from dpsweep.errors import UserError
from dpsweep.study.document import Document


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["café", "niño", "città", "€5 ½", "+AGE-"])
def test_a_few_letters_are_read_as_they_were_saved(name, encoding, write):
    assert Document(write("s.yaml", f"name: {name}".encode(encoding))).read() == {"name": name}


def test_bytes_that_are_no_text_are_refused(write):
    with pytest.raises(UserError, match=r"s.yaml: is not text"):
        Document(write("s.yaml", b"name: \x81\x8d\n")).read()


@pytest.mark.parametrize(
    ("text", "line"),
    [("name:\xa0s\nseeds: 1\n", 1), ("name: s\nseeds:\xa01\nmodels: m\n", 2), ("a:\n  b: 1\n\xa0 - c\n", 3)],
)
def test_a_no_break_space_is_pointed_out(text, line, write):
    with pytest.raises(UserError, match=f"Line {line} has a no-break space"):
        Document(write("s.yaml", text)).read()


def test_a_no_break_space_in_a_value_or_comment_is_not_blamed(write):
    with pytest.raises(UserError, match=r"not allowed here.$"):
        Document(write("s.yaml", "# note:\xa0x\nname: a\xa0b\nseeds: 1: 2\n")).read()
