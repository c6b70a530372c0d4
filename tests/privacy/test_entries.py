import pytest

from dpsweep import files
from dpsweep.errors import UserError
from dpsweep.privacy.entries import Entry, read_entries


def test_an_entry_is_read_once_and_a_new_or_damaged_one_is_still_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SETTLED_NS", 0)

    def enter(key):
        files.write_json(tmp_path / f"{key}.json", Entry(id=key, study="", run="", marks=[], unit="").stored())

    enter("a")
    (first,) = read_entries(tmp_path)
    enter("b")
    again, second = read_entries(tmp_path)
    assert again is first and second.id == "b"
    (tmp_path / "a.json").write_text("{")
    with pytest.raises(UserError, match=r"a\.json is damaged"):
        read_entries(tmp_path)
