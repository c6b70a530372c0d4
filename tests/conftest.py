import gc
import os
from pathlib import Path

import pytest

# Set before torch or the Hub client is imported, and passed on to the jobs that tests start.
os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
gc.set_threshold(100_000)  # Each full collection walks the libraries' millions of objects, so let them be rare.


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "expected").is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the project")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["DPSWEEP_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["DPSWEEP_LEDGER_DIR"] = str(tmp_path_factory.mktemp("ledger"))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a tiny BERT."""
    from support.tiny import save_model

    return save_model(tmp_path_factory.mktemp("tiny"))


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that none is left running alone at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_snakemake.py", "test_journeys.py", "test_crashes.py"))
