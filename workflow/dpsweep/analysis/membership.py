"""The membership score of a run: how well its loss tells training examples from held-out ones."""

from pathlib import Path

import numpy as np

from dpsweep.analysis.probes import seeded_sample
from dpsweep.analysis.rows import write_rows
from dpsweep.metrics.audit import membership_scores
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.study.model import Compute
from dpsweep.tasks.split import Split
from dpsweep.training.device import open_runtime
from dpsweep.training.evaluate import trained_network
from dpsweep.training.features import Feed
from dpsweep.training.predict import logits_and_losses
from dpsweep.training.run import read_run


def _matched(splits: dict[str, Split], most: int) -> dict[str, list[int]]:
    """Choose as many rows of each language from either split. Otherwise the score would tell languages apart."""
    languages = {name: split.languages for name, split in splits.items()}
    shared = sorted(set.intersection(*map(set, languages.values())))
    chosen: dict[str, list[int]] = {name: [] for name in splits}
    for language in shared:
        count = min(max(most // len(shared), 1), *(len(rows[language]) for rows in languages.values()))
        for name, rows in languages.items():
            chosen[name] += rows[language][seeded_sample(len(rows[language]), count)].tolist()
    return chosen


def membership(
    *,
    examples: int,
    source: ModelSource,
    compute: Compute,
    model: Path,
    data: dict[str, Path],
    encoded: dict[str, Path],
    run: Path,
    out: Path,
) -> str | None:
    """`data` and `encoded` hold `train` and `held_out`."""
    task, network = trained_network(Pretrained(model, source, compute.cache_dir), data["train"], run)
    chosen = _matched({name: Split.load(task, folder) for name, folder in data.items()}, examples)
    if not chosen["train"]:
        write_rows(out, {"notes": [{"note": "No membership score: no held-out example is in a training language."}]})
        return None
    with open_runtime(compute, read_run(run).settings.precision) as runtime:
        network.to(runtime.device)

        def losses(name: str) -> np.ndarray:
            feed = Feed(network.inputs(encoded[name]).only(chosen[name]), runtime)
            return runtime.within_memory(lambda: logits_and_losses(network, feed))[1]

        scores = membership_scores(losses("train"), losses("held_out"))
    sizes = {"members": len(chosen["train"]), "non_members": len(chosen["held_out"])}
    write_rows(out, {"membership": [{"metric": metric, "value": value} | sizes for metric, value in scores.items()]})
    return runtime.name
