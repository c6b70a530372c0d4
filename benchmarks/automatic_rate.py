"""The learning rate `auto` beside a grid of rates, on Banking77, IMDb and a skewed copy of Banking77."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from dpsweep.report.formats import read_csv
from dpsweep.study.load import find_study
from workload import graph_of, run_stages, tables_of

_ENGLISH = {"name": "sentence-transformers/all-MiniLM-L6-v2", "label": "English"}


def write_skewed(examples: pd.DataFrame, path: Path) -> None:
    """The class of rank r, in a seeded order, keeps a share 1.5 / sqrt(r) of its rows."""
    random, classes = np.random.default_rng(0), sorted(set(examples["label"]))
    shares = dict(zip(classes, 1.5 / np.sqrt(1 + random.permutation(len(classes))), strict=True))
    kept = examples[random.random(len(examples)) < examples["label"].map(shares)]
    kept[["text", "label"]].to_csv(path, index=False)


def comparison(tables: Path) -> pd.DataFrame:
    """The grid's best is taken on test, which favours the grid."""
    scores = read_csv(tables / "scores.csv").query("split == 'test' and language == 'mean' and metric == 'accuracy'")
    scores = scores.assign(auto=scores["run"].str.contains("_lrauto_"), value=100 * scores["value"])
    means = scores.groupby(["task", "epsilon", "auto", "learning_rate"])["value"].mean().reset_index()
    best = means.loc[means.groupby(["task", "epsilon", "auto"])["value"].idxmax()]
    auto, grid = (best[best["auto"] == side].drop(columns="auto") for side in (True, False))
    both = auto.merge(grid, on=["task", "epsilon"], suffixes=(" auto", " grid"))
    return both.assign(shortfall=both["value grid"] - both["value auto"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="It writes to the current folder.")
    parser.add_argument("--data-dir", type=Path)
    data_dir = parser.parse_args().data_dir
    study = yaml.safe_load(find_study("banking77").read_bytes()) | {"name": "automatic-rate", "references": False}
    study["training"]["evaluate_every"] = 1000
    graph = graph_of(study, data_dir)
    run_stages(graph, graph.root, ("prepare",))
    write_skewed(pd.read_parquet(graph.root / "data/banking77/train/examples.parquet"), Path("skewed.csv"))
    imdb = {"name": "imdb", "data": "imdb", "models": [_ENGLISH], "training": {"max_length": 128}}
    study["tasks"] = [
        {"name": "banking77", "data": "banking77", "learning_rates": ["auto", 0.5, 1, 2, 4, 8, 16, 32]},
        {"name": "skewed", "data": {"catalog": "banking77", "train": "skewed.csv"}},
        imdb | {"learning_rates": ["auto", 0.06, 0.12, 0.25, 0.5, 1, 2, 4]},
    ]
    study["learning_rates"] = ["auto", 0.25, 0.5, 1, 2, 4, 8, 16]
    print(comparison(tables_of(study, data_dir)).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
