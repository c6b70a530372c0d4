"""The `encode` stage: a split's examples as one model's inputs."""

from pathlib import Path

from dpsweep.files import write_json
from dpsweep.study.settings import Windows
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.split import Split, load_task
from dpsweep.tasks.tokenizer import Tokenizer


def encode(*, kind: str, windows: Windows, train: Path, data: Path, model: Path, out: Path) -> None:
    split = Split.load(load_task(kind, train), data)
    encoded = split.task.encode(split.examples, Tokenizer(model), windows)
    Inputs.of(encoded).save(out)
    truncated = {language: sum(encoded[row][0].truncated for row in rows) for language, rows in split.languages.items()}
    write_json(out / "summary.json", {"truncated": truncated})
