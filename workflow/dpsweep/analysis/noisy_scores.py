"""The `noisy_scores` stage: the test scores of a run that is released, under the same epsilon as its weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from dpsweep.errors import UserError
from dpsweep.files import write_json
from dpsweep.privacy.accounting import best_epsilon
from dpsweep.privacy.ledger import Account, Entry, Scored, read_entries, rows_mark, scored_before
from dpsweep.privacy.noise import fill_with_noise
from dpsweep.privacy.overlap import check_test_apart
from dpsweep.privacy.scores import (
    SCORES,
    SCORES_ENTRY,
    Estimate,
    NoisyScores,
    bounded_sums,
    scores_mechanism,
    sum_deviation,
)
from dpsweep.randomness import Randomness
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.run import PREDICTIONS, read_run
from dpsweep.training.secret import ledger_id


def with_noise(sums: dict[str, np.ndarray], deviation: float, randomness: Randomness) -> dict[str, list[list[float]]]:
    noisy = {}
    for step, (metric, exact) in enumerate(sums.items()):
        fill_with_noise(noise := torch.empty(exact.size, dtype=torch.float64), deviation, randomness, step)
        # The last bits of a floating-point sum can give its terms away.
        noisy[metric] = (exact + noise.numpy().reshape(exact.shape)).round(2).tolist()
    return noisy


def _published(entry: Entry, delta: float) -> NoisyScores:
    assert entry.scores and entry.mechanism
    sums = {metric: np.array(each) for metric, each in entry.scores.sums.items()}
    deviation = sum_deviation(entry.mechanism, len(sums))
    # In a plain share, each person's right and wrong outcomes add up to 1. An F1 counts nobody who has no labels.
    everyone = sums[min(sums, key=lambda metric: (metric.endswith("f1"), metric))].sum()
    return NoisyScores(
        epsilon=best_epsilon(entry.mechanism, delta),
        noise_deviation=deviation,
        people=max(round(everyone), 0),
        metrics={metric: Estimate.of(each, deviation) for metric, each in sums.items()},
    )


def noisy_scores(
    *, epsilon: float, account: Account, name: str, train: Path, test: Path, run: Path, predictions: Path, out: Path
) -> None:
    """The noisy sums are kept in the ledger, so that making this result again spends nothing."""
    record, people = read_run(run), account.marks(test)
    assert record.guarantee and record.ledger_id, "the study's checks see to this"
    if record.status != "done":
        raise UserError(f"'{name}' diverged, so there is nothing to release. Lower the learning rate.")
    entry = scored_before(read_entries(account.folder), record.ledger_id, people.rows)
    if entry is None:
        check_test_apart(train, test, record.guarantee.privacy_unit)
        split = Split.load(load_task(record.kind, train), test)
        tallies = split.task.tallies(split.examples, pd.read_parquet(predictions / PREDICTIONS)["prediction"].tolist())
        owners = split.records(record.guarantee.privacy_unit)
        mechanism, randomness = scores_mechanism(epsilon, account.delta), Randomness.secret()
        exact = {metric: bounded_sums(tally, owners) for metric, tally in tallies.items()}
        sums = with_noise(exact, sum_deviation(mechanism, len(exact)), randomness)
        scored = Scored(run=record.ledger_id, apart_from=rows_mark(train), sums=sums)
        account.charge(entry := account.entry(ledger_id(randomness), name, people, mechanism, scored))
    write_json(out / SCORES, _published(entry, account.delta).model_dump())
    write_json(out / SCORES_ENTRY, entry.model_dump())
