"""Measure what a noisy nearest-neighbour vote (Xie et al. 2024) would add to a finished run's synthetic rows.

Each real row votes for the nearest synthetic row of its label, and the classifier weighs rows by their noisy votes.
The vote's share of the budget is not taken from the generator here, which flatters the vote. The scores
are on the validation and test rows together.
"""

import argparse
import math

import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from dpsweep.exports.finished import Finished
from dpsweep.study.model import SPLITS, Synthetic

_DRAWS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a secret run of the kind synthesis: its name, or its folder")
    run = Finished.find(parser.parse_args().run)
    assert run.record.guarantee and run.record.guarantee.filter
    mu = run.record.guarantee.filter.mu(run.record.guarantee.epsilon_spent)
    real, *held_out = (pd.read_parquet(run.train.with_name(split) / "examples.parquet") for split in SPLITS)
    test = pd.concat(held_out)
    real, pool, encoder = real[real["label"] != ""], run.synthetic_rows(), SentenceTransformer(Synthetic().judge)
    voters, tested, offered = (encoder.encode(rows["text"].tolist()) for rows in (real, test, pool))
    alike = real["label"].to_numpy(str)[:, None] == pool["label"].to_numpy(str)
    votes = np.bincount(np.where(alike, voters @ offered.T, -1).argmax(1), minlength=len(pool))

    def accuracy(weights: np.ndarray) -> float:
        classifier = LogisticRegression(C=30, max_iter=500).fit(offered, pool["label"], weights / weights.mean())
        return float(classifier.score(tested, test["label"]))

    print(f"No vote: {accuracy(np.ones(len(pool))):.1%}\nA vote without noise: {accuracy(votes):.1%}")
    for share in (0.1, 0.3):
        noise = np.random.default_rng(0).normal(0, 1 / (mu * math.sqrt(share)), (_DRAWS, len(pool)))
        found = [accuracy(weights.clip(min=0)) for weights in votes + noise]
        print(f"A vote with {share:.0%} of the budget: {np.mean(found):.1%} ± {np.std(found, ddof=1):.1%}")


if __name__ == "__main__":
    main()
