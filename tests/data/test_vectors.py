import zipfile
from dataclasses import replace

import numpy as np
import pytest

from dpsweep.data.sources.vectors import VECTORS, fetch, identity, read_vectors
from dpsweep.errors import UserError
from dpsweep.files import hash_file


@pytest.mark.parametrize("header", ["", "\ufeff4 2\r\n"])
def test_glove_and_word2vec_text(header, write, tmp_path):
    path = write("v.txt", header + 'NA 1 2\n" -1 2e-1 \r\n\xa0 0 3\n. . . 4 5')
    words, matrix = read_vectors(str(path), tmp_path)
    assert (words, matrix.dtype) == (["NA", '"', "\xa0", ". . ."], np.float32)
    np.testing.assert_allclose(matrix, [[1, 2], [-1, 0.2], [0, 3], [4, 5]])


@pytest.mark.parametrize("line", ["b 1", "b 1 2 3", "b 1 x", "b 1 nan"])
def test_a_bad_line_is_named(line, write, tmp_path):
    with pytest.raises(UserError, match=r"v.txt, line 2"):
        read_vectors(str(write("v.txt", f"a 1 2\n{line}\n")), tmp_path)


@pytest.mark.parametrize("saved", ["a 1 2\rb 3 4\r", "2 2\ra 1 2\rb 3 4", "1 1 2\r2 3 4\r"])
def test_lines_that_end_in_cr_alone_are_refused(saved, write, tmp_path):
    with pytest.raises(UserError, match=r"v.txt, line 1: the lines end in CR alone"):
        read_vectors(str(write("v.txt", saved)), tmp_path)


def test_a_word2vec_file_that_was_cut_short_is_refused(write, tmp_path):
    with pytest.raises(UserError, match="announces 3 words, but 1 follow"):
        read_vectors(str(write("v.txt", "3 2\na 1 2\n")), tmp_path)


def test_glove_from_the_catalog(server, write, tmp_path, monkeypatch):
    name = "glove-6b-50"
    text = write("served/glove.6B.50d.txt", "the" + " 0.5" * 50)
    with zipfile.ZipFile(served := tmp_path / "served/glove.6B.zip", "w") as archive:
        archive.write(text, text.name)
    monkeypatch.setitem(VECTORS, name, replace(VECTORS[name], url=f"{server.url}/glove.6B.zip", examples=1))
    with pytest.raises(UserError, match="SHA256"):
        fetch(name, tmp_path)
    monkeypatch.setitem(VECTORS, name, replace(VECTORS[name], sha256=hash_file(served)))
    before = identity(name, tmp_path)
    fetch(name, tmp_path)
    words, matrix = read_vectors(name, tmp_path)
    assert (words, matrix.tolist(), identity(name, tmp_path)) == (["the"], [[0.5] * 50], before)
    assert identity(name, text.parent) == identity(str(text), tmp_path) != before


def test_glove_may_lack_the_one_word_that_the_hub_adds(write, tmp_path, monkeypatch):
    name = "glove-6b-50"
    assert VECTORS[name].examples == 400_001
    monkeypatch.setitem(VECTORS, name, replace(VECTORS[name], examples=3))
    lines = [f"word{number}" + " 0.5" * 50 + "\n" for number in range(3)]
    for count in (3, 2):
        write("glove.6B.50d.txt", "".join(lines[:count]))
        assert len(read_vectors(name, tmp_path)[0]) == count
    write("glove.6B.50d.txt", lines[0])
    with pytest.raises(UserError, match="holds 1 words"):
        read_vectors(name, tmp_path)
