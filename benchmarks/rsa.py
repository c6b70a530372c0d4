"""RSA on 3,500 sentence vectors of 768 dimensions, beside the same formula through SciPy's spearmanr."""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np
from scipy.stats import spearmanr

from dpsweep.metrics.compression import rsa


def scipy_rsa(x: np.ndarray, y: np.ndarray) -> float:
    upper = np.triu_indices(len(x), 1)
    a, b = (1 - spearmanr(vectors, axis=1).statistic[upper] for vectors in (x, y))
    return float(spearmanr(a, b).statistic)


def timed(measure: Callable[[np.ndarray, np.ndarray], float], x: np.ndarray, y: np.ndarray) -> list[float]:
    start = time.perf_counter()
    value = measure(x, y)
    return [time.perf_counter() - start, value]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    as_json = parser.parse_args().json

    random = np.random.default_rng(0)
    meanings = random.normal(size=(3500, 32)) @ random.normal(size=(32, 768))
    x, y = (meanings + 8 * random.normal(size=(2, *meanings.shape))).astype(np.float32)
    x[-350:] = x[:350]  # Real corpora repeat sentences, which ties their dissimilarities.

    # Taking turns, and the best of three, keeps a busy moment from favouring either.
    rounds = [(timed(rsa, x, y), timed(scipy_rsa, x, y)) for _ in range(3)]
    (seconds, value), (scipy_seconds, scipy_value) = (min(times) for times in zip(*rounds, strict=True))
    if abs(value - scipy_value) > 1e-8:
        raise SystemExit(f"The values differ: {value} here, {scipy_value} from SciPy")
    result = {
        "seconds": seconds,
        "scipy_seconds": scipy_seconds,
        "speedup": scipy_seconds / seconds,
        "value": value,
        "scipy_value": scipy_value,
    }
    print(json.dumps(result) if as_json else "\n".join(f"{key:14}{v:.10g}" for key, v in result.items()))


if __name__ == "__main__":
    main()
