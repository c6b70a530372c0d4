"""Which examples the influence analysis looks at. Every run of a task gets the same ones."""

import numpy as np
import pandas as pd

from dpsweep.errors import UserError, suggest
from dpsweep.study.settings import Influence


def seeded_sample(count: int, most: int | None) -> list[int]:
    """Draw a seeded sample, which a larger one contains."""
    return sorted(np.random.default_rng(0).permutation(count)[:most].tolist())


def translation_tuples(train: pd.DataFrame, settings: Influence) -> list[list[int]]:
    """List the rows of sampled examples that the training set holds once in each of its languages."""
    languages = train["language"].to_numpy()
    expected = sorted(set(languages))
    groups = train.groupby("translation").indices.values()
    tuples = [rows.tolist() for rows in groups if len(rows) > 1 and sorted(languages[rows]) == expected]
    if settings.tuples and not tuples:
        raise UserError(
            "InfU needs training examples with a translation in every training language, and there are none. "
            "Name the column under 'columns: {translation: ...}', or set 'influence: {tuples: 0}'."
        )
    return [tuples[index] for index in seeded_sample(len(tuples), settings.tuples)]


def query_rows(held_out: pd.DataFrame, settings: Influence) -> list[int]:
    """The examples to explain are those named, then a sample."""
    rows = {example: row for row, example in enumerate(held_out["id"])}
    for name in settings.test_ids:
        if name not in rows:
            raise UserError(f"no held-out example has the id '{name}'. {suggest(name, list(rows)[:20])}")
    named = [rows[name] for name in settings.test_ids]
    return list(dict.fromkeys(named + seeded_sample(len(held_out), settings.test_examples)))
