"""The `untrained` stage: the model at epsilon 0, which has seen no private data.

It is the warm start's head or the model's own, if there is one. Else it gives each text or word the label whose
name is nearest; a decoder generates as it was pretrained to.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F

from dpsweep.analysis.rows import reference_rows, write_rows
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.study.model import Compute
from dpsweep.study.settings import Training
from dpsweep.tasks.split import Split, load_task
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.device import open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.predict import predict
from dpsweep.training.start import embedded_names


def untrained(
    *,
    kind: str,
    settings: Training,
    cached: bool,
    source: ModelSource,
    compute: Compute,
    model: Path,
    data: dict[str, Path],
    encoded: dict[str, Path],
    out: Path,
    added_metrics: Sequence[str] = (),
) -> str:
    """With `cached`, runs of the strategy `head` will read the same features, so they are worth keeping."""
    task, pretrained, rows = load_task(kind, data["train"]), Pretrained(model, source, compute.cache_dir), []
    with open_runtime(compute, settings.precision, gradients=False) as runtime:
        network = pretrained.network(task, "head", settings, seed=0).to(runtime.device)
        if not (task.generates or source.head or pretrained.head_for(task, network)):
            if settings.features != "mixed":
                cached &= network.pooling in (None, "mean")
                network = pretrained.network(task, "head", Training(pooling="mean"), seed=0).to(runtime.device)
            names = F.normalize(embedded_names(network, task.labels, Tokenizer(model), settings.max_length, runtime))
            network.set_plain_head({"weight": names, "bias": torch.zeros(len(names))})
        for name in sorted(data.keys() - {"train"}, reverse=True):
            split, folder = Split.load(task, data[name]), encoded[name]
            feed = (
                Feed.open(folder, network, pretrained, runtime, compute)
                if cached
                else Feed(network.inputs(folder), runtime)
            )
            rows += reference_rows(name, split, predict(network, feed, split, settings), added_metrics)
    write_rows(out, {"baselines": rows})
    return runtime.name
