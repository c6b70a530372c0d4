"""What a warm start gains: `init`'s study on data sets of the panel, with and without a public task before it."""

import contextlib
from pathlib import Path

from panel import SMALL_ENGLISH, add_row, arguments_of, first_study, in_turn, run, summary
from panel_data import PANEL


def main() -> None:
    parser = arguments_of(__doc__)
    parser.add_argument("--public", choices=PANEL, required=True, help="it trains all weights for 150 steps")
    arguments = parser.parse_args()
    for name in in_turn(arguments):
        study = first_study(name, arguments.data, model=SMALL_ENGLISH)
        study["references"] = False
        add_row(arguments.table, {"data": name, "start": "pretrained"} | summary(run(study)))
        Path("public").mkdir(exist_ok=True)
        with contextlib.chdir("public"):
            (public,) = first_study(arguments.public, arguments.data, model=SMALL_ENGLISH)["tasks"]
        public["data"] |= {split: f"public/{split}.jsonl" for split in ("train", "validation", "test")}
        public |= {"strategies": ["full"], "epsilons": ["inf"], "seeds": [1]}
        public["training"] = {"batch_size": 64, "steps": 150, "evaluate_every": 150}
        study["tasks"] = [public, study["tasks"][0] | {"warm_start": public["name"]}]
        add_row(arguments.table, {"data": name, "start": arguments.public} | summary(run(study), name))


if __name__ == "__main__":
    main()
