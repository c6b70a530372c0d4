import zipfile
from dataclasses import replace

import numpy as np
import pytest

from dpsweep.data.vectors import VECTORS, fetch, identity, read_vectors
from dpsweep.errors import UserError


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


def test_a_word2vec_file_that_was_cut_short_is_refused(write, tmp_path):
    with pytest.raises(UserError, match="announces 3 words, but 1 follow"):
        read_vectors(str(write("v.txt", "3 2\na 1 2\n")), tmp_path)


def test_glove_from_the_catalog(server, write, tmp_path, monkeypatch):
    name = "glove-6b-50"
    monkeypatch.setitem(VECTORS, name, replace(VECTORS[name], url=f"{server.url}/glove.6B.zip", examples=1))
    text = write("served/glove.6B.50d.txt", "the" + " 0.5" * 50)
    with zipfile.ZipFile(tmp_path / "served/glove.6B.zip", "w") as archive:
        archive.write(text, text.name)
    before = identity(name, tmp_path)
    fetch(name, tmp_path)
    words, matrix = read_vectors(name, tmp_path)
    assert (words, matrix.tolist(), identity(name, tmp_path)) == (["the"], [[0.5] * 50], before)
    assert identity(name, text.parent) == identity(str(text), tmp_path) != before
