import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dpsweep.files import is_intact
from dpsweep.tasks.inputs import bounds_of, gather_ranges
from dpsweep.training.shards import fill_together

LENGTHS = np.random.default_rng(0).integers(1, 30, 40)
BOUNDS = bounds_of(LENGTHS)
ROWS = np.arange(2 * BOUNDS[-1], dtype=np.float32).reshape(-1, 2)


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("dpsweep.training.shards.SHARD_TOKENS", 64)


def assert_filled(path):
    assert is_intact(path) and not list(path.parent.glob("*.shards"))
    np.testing.assert_array_equal(np.fromfile(path, np.float32).reshape(-1, 2), ROWS)


def test_two_jobs_that_need_one_cache_both_work_on_it_and_compute_nothing_twice(tmp_path):
    both_at_work, done = threading.Barrier(2, timeout=60), ([], [])

    def job(own):
        def compute(indices):
            if not own:
                both_at_work.wait()
            own.extend(indices)
            return ROWS[gather_ranges(BOUNDS, indices)]

        fill_together(tmp_path / "cache", LENGTHS, BOUNDS, compute)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, done))
    assert sorted(done[0] + done[1]) == list(range(40))
    assert_filled(tmp_path / "cache")


def test_finished_shards_outlast_a_failure_and_a_damaged_file_is_replaced(tmp_path):
    (tmp_path / "cache").write_bytes(b"damaged")
    calls = []

    def compute(indices):
        calls.append(indices[0])
        if len(calls) == 3:
            raise MemoryError
        return ROWS[gather_ranges(BOUNDS, indices)]

    with pytest.raises(MemoryError):
        fill_together(tmp_path / "cache", LENGTHS, BOUNDS, compute)
    fill_together(tmp_path / "cache", LENGTHS, BOUNDS, compute)
    assert len(calls) == len(set(calls)) + 1
    assert_filled(tmp_path / "cache")
