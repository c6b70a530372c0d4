"""NLU++ banking (Casanueva et al. 2022), with any number of 48 intents a message, under the settings of `init`."""

import argparse
import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import dpsweep

_TRAINING = {"optimizer": "auto", "batch_size": "auto", "steps": "auto", "evaluate_every": 100, "dropout": 0}
_HEAD = {"pooling": "mean", "feature_length": 8, "centring": 0.03, "head_start": "labels", "max_length": 64}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds folds 0-15, 16-17 and 18-19 as train, validation and test.jsonl.gz"
    )
    parser.add_argument("folder", type=Path, help="a new one, for the study and its results")
    arguments = parser.parse_args()
    files = {split: str(arguments.data.resolve() / f"{split}.jsonl.gz") for split in ("train", "validation", "test")}
    study = {
        "name": "nlupp",
        "tasks": [{"name": "intents", "kind": "multilabel", "data": files}],
        "models": ["sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"],
        "strategies": ["head"],
        "epsilons": [1, 3, 8, "inf"],
        "learning_rates": ["auto"],
        "seeds": [1, 2, 3],
        "training": _TRAINING | _HEAD,
        "privacy": {"randomness": "seeded"},
        "compute": {"threads": 1},
    }
    arguments.folder.mkdir(parents=True)
    os.chdir(arguments.folder)
    Path("nlupp.yaml").write_text(json.dumps(study))
    with redirect_stdout(sys.stderr):
        results = dpsweep.Study("nlupp.yaml").run()
    print((results.folder / "tables/micro_f1-intents.md").read_text())


if __name__ == "__main__":
    main()
