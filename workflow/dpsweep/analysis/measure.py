"""The `measure` stage: multilingual compression, from saved vectors."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from dpsweep.analysis.rows import Row, write_rows
from dpsweep.metrics.compression import directed_retrieval, isoscore_from_covariance, linear_cka, rsa
from dpsweep.provenance import required
from dpsweep.study.names import slug
from dpsweep.training.run import pooled_file, read_run

_DEPTHS = (1, 10)


def _pairs(corpus: Path, pooled: np.ndarray) -> Iterator[tuple[Row, np.ndarray, np.ndarray]]:
    keys = ["pair", "language_a", "language_b"]
    for values, rows in pd.read_parquet(corpus / "pairs.parquet").groupby(keys):
        yield (dict(zip(keys, values, strict=True)) | {"sentences": len(rows)}, pooled[rows["a"]], pooled[rows["b"]])


def _retrieval(x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    values: dict[str, float] = {}
    for depth, (forward, backward) in directed_retrieval(x, y, _DEPTHS).items():
        name = f"precision_at_{depth}"
        values |= {name: (forward + backward) / 2, f"{name}_forward": forward, f"{name}_backward": backward}
    return values


def measure(*, layers: list[int], corpora: dict[str, Path], vectors: Path, out: Path) -> None:
    rows: list[Row] = []
    for name, corpus in corpora.items():
        arrays = load_file(required(vectors / f"{slug(name)}.safetensors"))
        for layer in layers:
            place, sentences = {"corpus": name, "layer": layer}, 0
            for pair, x, y in _pairs(corpus, arrays[f"pooled/{layer}"]):
                values = _retrieval(x, y) | {"cka": linear_cka(x, y), "rsa": rsa(x, y)}
                rows += [place | pair | {"metric": metric, "value": value} for metric, value in values.items()]
                sentences += 2 * len(x)
            isoscore = isoscore_from_covariance(arrays[f"covariance/{layer}"])
            rows.append(place | {"pair": "all", "sentences": sentences, "metric": "isoscore", "value": isoscore})
    write_rows(out, {"compression": rows})


def measure_curve(*, name: str, layer: int, corpus: Path, run: Path, out: Path) -> None:
    """Measure retrieval at each evaluation of a run, from the vectors that training saved."""
    rows, record = list[Row](), read_run(run)
    for step in (0, *(validation.step for validation in record.validation)) if record.status == "done" else ():
        pairs = [
            _retrieval(x, y) for _, x, y in _pairs(corpus, load_file(required(pooled_file(run, step)))[str(layer)])
        ]
        for metric in (f"precision_at_{depth}" for depth in _DEPTHS):
            value = fmean(pair[metric] for pair in pairs)
            rows.append({"step": step, "corpus": name, "layer": layer, "metric": metric, "value": value})
    write_rows(out, {"retrieval_curves": rows})
