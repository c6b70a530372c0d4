from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "expected").is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the project")
    return folder
