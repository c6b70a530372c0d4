"""Train the encoder on data sets of the panel at epsilon 8, at multiples of the learning rate that `auto` stands for.

Each run has secret noise and a batch of 64. Its row is added to the table as it ends.
"""

from itertools import product

from dpsweep.study.automatic import adam_rate
from panel import SMALL_ENGLISH, add_row, arguments_of, first_study, in_turn, summary
from workload import tables_of


def main() -> None:
    parser = arguments_of(__doc__)
    parser.add_argument("--strategies", nargs="+", default=["last2", "lora", "full"])
    parser.add_argument("--multiples", type=float, nargs="+", default=[1 / 3, 1, 3])
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    for name in in_turn(arguments):
        study = first_study(name, arguments.data, model=SMALL_ENGLISH)
        study |= {"epsilons": [8], "seeds": [1], "references": False}
        study["training"] |= {"batch_size": 64, "steps": arguments.steps, "evaluate_every": arguments.steps}
        for strategy, multiple in product(arguments.strategies, arguments.multiples):
            rate = float(f"{multiple * adam_rate(strategy, arguments.steps, private=True):.2g}")
            found = summary(tables_of(study | {"strategies": [strategy], "learning_rates": [rate]}))
            row = {"data": name, "strategy": strategy, "steps": arguments.steps, "rate": rate}
            add_row(arguments.table, row | {"score": found["epsilon 8"]})


if __name__ == "__main__":
    main()
