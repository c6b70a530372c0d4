"""What a warm start gains: `init`'s study on data sets of the panel, with and without a public task before it."""

import contextlib
from pathlib import Path

import pandas as pd

from panel import SMALL_ENGLISH, add_row, arguments_of, first_study, in_turn, summary
from panel_data import PANEL
from workload import tables_of


def _drop_shared_texts(private: str, public: str) -> None:
    """A warm start is refused if the two tasks share a text."""
    rows, others = (pd.read_json(file, lines=True) for file in (private, public))
    letters, known = (own["text"].str.casefold().str.replace(r"\W", "", regex=True) for own in (rows, others))
    rows[~letters.isin(known)].to_json(private, orient="records", lines=True, force_ascii=False)


def main() -> None:
    parser = arguments_of(__doc__)
    parser.add_argument("--public", choices=PANEL, required=True, help="it trains all weights for 150 steps")
    arguments = parser.parse_args()
    for name in in_turn(arguments):
        study = first_study(name, arguments.data, model=SMALL_ENGLISH)
        study["references"] = False
        Path("public").mkdir(exist_ok=True)
        with contextlib.chdir("public"):
            (public,) = first_study(arguments.public, arguments.data, model=SMALL_ENGLISH)["tasks"]
        for split in ("train", "validation", "test"):
            public["data"][split] = f"public/{split}.jsonl"
            _drop_shared_texts(f"{split}.jsonl", "public/train.jsonl")
        add_row(arguments.table, {"data": name, "start": "pretrained"} | summary(tables_of(study)))
        public |= {"strategies": ["full"], "epsilons": ["inf"], "seeds": [1]}
        public["training"] = {"batch_size": 64, "steps": 150, "evaluate_every": 150}
        study["tasks"] = [public, study["tasks"][0] | {"warm_start": public["name"]}]
        add_row(arguments.table, {"data": name, "start": arguments.public} | summary(tables_of(study), name))


if __name__ == "__main__":
    main()
