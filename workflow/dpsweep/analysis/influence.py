"""The `influence` stage: TracInCP (Pruthi et al. 2020), the sum over checkpoints of rate x gradient . gradient."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from dpsweep.analysis.probes import query_rows, seeded_sample, translation_tuples
from dpsweep.analysis.rows import Row, write_rows
from dpsweep.analysis.tracin import ExampleGradients
from dpsweep.files import sealed
from dpsweep.interruption import saving
from dpsweep.metrics.uniformity import cosine_normalised, influence_margin, influence_uniformity
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained, load_trained
from dpsweep.progress import Progress
from dpsweep.study.model import Compute
from dpsweep.study.settings import Influence
from dpsweep.tasks.split import Split
from dpsweep.training.device import open_runtime
from dpsweep.training.evaluate import trained_network
from dpsweep.training.features import Feed
from dpsweep.training.run import RESUME, checkpoint_file, read_run

_BLOCK = 512


def influence(
    *,
    settings: Influence,
    source: ModelSource,
    compute: Compute,
    model: Path,
    data: dict[str, Path],
    encoded: dict[str, Path],
    run: Path,
    out: Path,
) -> str:
    """`data` and `encoded` hold `train`, and `held_out` if examples are to be explained."""
    record = read_run(run)
    task, network = trained_network(Pretrained(model, source, compute.cache_dir), data["train"], run)
    splits = {name: Split.load(task, folder) for name, folder in data.items()}
    tuples = translation_tuples(splits["train"].examples, settings)
    queries = query_rows(splits["held_out"].examples, settings) if "held_out" in splits else []
    candidates = seeded_sample(len(splits["train"].examples), settings.candidates)
    size, state = len(tuples[0]) if tuples else 0, out / RESUME
    sums = {"tuples": np.zeros((len(tuples), size, size)), "held_out": np.zeros((len(queries), len(candidates)))}
    sums = load_file(state) if state.exists() else sums | {"done": np.zeros(1, dtype=np.int64)}
    # The work comes in pieces, a tuple or a block of candidates at one checkpoint, and can stop after any of them.
    pieces: list[int | slice] = [*range(len(tuples))]
    pieces += [slice(start, start + _BLOCK) for start in range(0, len(candidates) if queries else 0, _BLOCK)]
    work = list(product(sorted(record.checkpoints), pieces))

    def save() -> None:
        with sealed(state) as temporary:
            save_file(sums, temporary)

    with open_runtime(compute) as runtime, saving(save, compute.save_every_minutes) as pause:
        network.to(runtime.device)
        feeds = {name: Feed(network.inputs(folder), runtime) for name, folder in encoded.items()}
        gradients = {name: ExampleGradients(network, feed) for name, feed in feeds.items()}
        done, loaded = int(sums["done"][0]), None
        progress = Progress("piece", len(work), done)
        for step, piece in work[done:]:
            if step != loaded:
                load_trained(network, checkpoint_file(run, loaded := step))
            if isinstance(piece, int):
                sums["tuples"][piece] += record.checkpoints[step] * gradients["train"].among(tuples[piece])
            else:
                products = partial(gradients["held_out"].against, queries, gradients["train"], candidates[piece])
                sums["held_out"][:, piece] += record.checkpoints[step] * runtime.within_memory(products)
            sums["done"][0] = done = done + 1
            progress.reach(done)
            pause(f"piece {done:,}")
    within, across = sums["tuples"], sums["held_out"]
    save_file({"tuples": within, "held_out": across}, out / "tracin.safetensors")
    explained = _most_influential(splits, queries, candidates, across, settings.top) if queries else []
    write_rows(out, {"influence": list(_summary(within, across)), "influential_examples": list(explained)})
    return runtime.name


def _summary(within: np.ndarray, across: np.ndarray) -> Iterator[Row]:
    """Yield each measure's mean over the `n` tuples or examples for which it is defined."""
    measures = {
        "infu": [influence_uniformity(scores) for scores in within],
        "infu_cosine": [influence_uniformity(cosine_normalised(scores)) for scores in within],
        "influence_margin": [influence_margin(scores) for scores in across],
    }
    for metric, values in measures.items():
        defined = [value for value in values if np.isfinite(value)]
        if values:
            yield {"metric": metric, "value": np.mean(defined) if defined else np.nan, "n": len(defined)}


def _most_influential(
    splits: dict[str, Split], queries: Sequence[int], candidates: Sequence[int], scores: np.ndarray, top: int
) -> Iterator[Row]:
    task = splits["train"].task
    for query, influences in zip(queries, scores, strict=True):
        asked = splits["held_out"].examples.iloc[[query]]
        for rank, column in enumerate(np.argsort(-influences, kind="stable")[:top], start=1):
            found = splits["train"].examples.iloc[[candidates[column]]]
            yield {
                "test_id": asked["id"].item(),
                "test_text": task.texts(asked)[0],
                "rank": rank,
                "train_id": found["id"].item(),
                "train_language": found["language"].item(),
                "train_text": task.texts(found)[0],
                "influence": influences[column],
            }
