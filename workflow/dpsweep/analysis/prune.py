"""The `prune` stage: once a cell is decided and tested, delete the weights of the runs that were not selected."""

from pathlib import Path

from dpsweep.files import read_json
from dpsweep.training.run import DROPPED


def prune(*, selection: Path, runs: dict[str, Path], out: Path) -> None:
    selected = read_json(selection / "selection.json")["selected"]
    for name, folder in runs.items():
        if name not in selected:
            (folder / DROPPED).touch()
            for file in folder.glob("*.safetensors"):
                file.unlink()
