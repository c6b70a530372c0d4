"""The `encode` stage: a split's examples as one model's inputs."""

from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.files import write_json
from dpsweep.models.architecture import ONLY_GENERATES
from dpsweep.study.settings import Windows
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.split import Split, load_task
from dpsweep.tasks.tokenizer import Tokenizer


def encode(*, kind: str, windows: Windows, train: Path, data: Path, model: Path, out: Path) -> None:
    split = Split.load(load_task(kind, train), data)
    if (tokenizer := Tokenizer(model)).decoder_start and not split.task.generates:
        raise UserError(f"The model {ONLY_GENERATES}")
    summary = {}
    # Only the strategy `head` reads the mixed form, and a study may gain another strategy at any time.
    for form in dict.fromkeys(("last", windows.features)):
        encoded = split.task.encode(split.examples, tokenizer, windows.model_copy(update={"features": form}))
        Inputs.of(encoded).save(out, form)
        cut = {name: sum(encoded[row][0].truncated for row in rows) for name, rows in split.languages.items()}
        summary["truncated" if form == "last" else f"truncated_{form}"] = cut
    write_json(out / "summary.json", summary)
