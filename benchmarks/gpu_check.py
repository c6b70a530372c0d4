"""The clipping tests and the step benchmark on a GPU, as a table to paste into a bug report. It needs no network."""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch

from arms import opacus_step, our_step
from dpsweep.study.settings import Training
from made_up import CONFIGS, MadeUp
from measuring import Arm, take_turns

_TESTS = (
    "privacy/test_clipping.py",
    "privacy/test_any_model.py",
    "privacy/test_bf16.py",
    "privacy/test_mechanism.py",
    "training/test_trainer.py",
)
_WARM_UP = 3
_MOST_OF_NON_PRIVATE, _LEAST_OVER_OPACUS = 1.15, 2.0


def run_tests(device: str) -> tuple[bool, str]:
    """Whether they passed, and pytest's last line. All that it says goes to standard error."""
    root = Path(__file__).parents[1]
    line = [sys.executable, "-m", "pytest", "-q", "--tb=short", *(f"tests/{each}" for each in _TESTS)]
    done = subprocess.run(
        line, cwd=root, env=os.environ | {"DPSWEEP_TEST_DEVICE": device}, capture_output=True, text=True
    )
    print(done.stdout, done.stderr, file=sys.stderr)
    return done.returncode == 0, (done.stdout.strip() or "pytest did not start").splitlines()[-1]


def step_rows(work: MadeUp, steps: int) -> list[str]:
    random, size = np.random.default_rng(0), work.settings.batch_size
    batches = [(random.choice(4 * size, size, replace=False),) for _ in range(_WARM_UP + steps)]

    def seconds(arm: Arm) -> float:
        return median(take_turns({"arm": arm}, batches)[0]["arm"][_WARM_UP:])

    opacus = min(seconds(Arm(partial(opacus_step, work, sort=True), inputs)) for inputs in (size // 3, size))
    rows = []
    plain = seconds(Arm(partial(our_step, work, private=False, secret=False)))
    for randomness in ("seeded", "secret"):
        private = seconds(Arm(partial(our_step, work, private=True, secret=randomness == "secret")))
        met = private <= _MOST_OF_NON_PRIVATE * plain and opacus >= _LEAST_OVER_OPACUS * private
        cells = [work.name, randomness, f"{private:.3f}", f"{private / plain:.2f}", f"{opacus / private:.2f}"]
        rows.append(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=96)
    parser.add_argument("--allow-cpu", action="store_true", help="to try this script on a machine without a GPU")
    arguments = parser.parse_args()
    if not (torch.cuda.is_available() or arguments.allow_cpu):
        sys.exit(f"Error: torch {torch.__version__} finds no GPU. Is it built for the CUDA version of `nvidia-smi`?")
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    passed, summary = run_tests("cuda" if torch.cuda.is_available() else "cpu")
    print(f"{card}, torch {torch.__version__}, CUDA {torch.version.cuda}. Tests: {summary}\n")
    header = ["Model", "Randomness", "Seconds a step", f"Against no privacy (aim {_MOST_OF_NON_PRIVATE})"]
    header += [f"Faster than Opacus by (aim {_LEAST_OVER_OPACUS:g})", "Aims met"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for name in arguments.models:
        print(
            *step_rows(MadeUp(name, Training(batch_size=arguments.batch_size)), arguments.steps), sep="\n", flush=True
        )
    sys.exit(not passed)


if __name__ == "__main__":
    main()
