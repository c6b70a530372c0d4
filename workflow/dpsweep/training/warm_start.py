"""The `warm` stage: a model that starts from the best run on a public task, for a private task to train."""

import shutil
from pathlib import Path

from safetensors.torch import save_file

from dpsweep.errors import UserError
from dpsweep.files import hash_file, read_json, write_json
from dpsweep.models.reader import READER
from dpsweep.models.source import ModelSource
from dpsweep.models.store import WARM, Pretrained
from dpsweep.privacy.overlap import check_public_apart
from dpsweep.registry import metric_of
from dpsweep.tasks.split import load_task
from dpsweep.training.evaluate import trained_network
from dpsweep.training.run import read_run


def warm_start(
    *,
    kind: str,
    source: ModelSource,
    cache_dir: Path,
    model: Path,
    public: Path,
    private: Path,
    selection: Path,
    runs: dict[str, Path],
    out: Path,
) -> None:
    """Write what `fetch_model` writes, and the weights that the public run changed.

    The head is kept if the private task is of the same `kind`. A run takes it over if it has all of the run's labels.
    """
    chosen = read_json(selection / "selection.json")
    if not chosen["selected"]:
        raise UserError("Every run of the task to warm-start from diverged. Add lower learning rates to it.")
    run = runs[max(chosen["selected"], key=lambda name: metric_of(chosen["metric"]).sign * chosen["scores"][name])]
    check_public_apart(public, private)
    pretrained = Pretrained(model, source, cache_dir)
    (theirs, network), ours = trained_network(pretrained, public, run), load_task(kind, private)
    changed = {name.replace(".adapters.", ".").replace(".up.", ".") for name in network.trainable}
    merged = network.merged_weights()
    weights = {name.removeprefix("encoder."): merged[name] for name in merged if name in changed or "pooler" in name}
    head = {part: weights.pop(f"head.{part}") for part in ("weight", "bias") if f"head.{part}" in weights}
    has_head = kind == read_run(run).kind and not theirs.generates
    if has_head:
        weights |= {f"head.{part}": weight for part, weight in network.plain_head().items()}
    elif theirs.generates:
        weights |= {f"output.{part}": weight for part, weight in head.items()}
    if all(name.startswith(("pooler.", "head.")) for name in weights) and not (
        has_head and ours.head_rows(theirs.labels)
    ):
        raise UserError(
            "The warm start would carry nothing over: the public task trains only its head, and has other labels. "
            "Give it a strategy that trains the encoder, such as 'last2'."
        )
    save_file({name: weight.contiguous() for name, weight in weights.items()}, out / WARM)
    for file in ("tokenizer.json", *[READER] * source.reader):
        shutil.copyfile(model / file, out / file)
    start: dict[str, object] = {"weights": hash_file(out / WARM), "head": network.head_input if has_head else None}
    start["labels"] = theirs.labels
    write_json(out / "model.json", pretrained.description | {"warm_start": start})
