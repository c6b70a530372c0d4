"""`dpsweep privacy`."""

import json
import math
from enum import StrEnum
from typing import Annotated

import typer

from dpsweep.cli.options import AsJson
from dpsweep.errors import UserError
from dpsweep.rounding import round_up


class Accountant(StrEnum):
    prv = "prv"
    rdp = "rdp"


def privacy(
    examples: Annotated[int, typer.Option(min=1, help="The number of records.")],
    batch_size: Annotated[int, typer.Option(min=1, help="The expected batch size.")],
    steps: Annotated[int, typer.Option(min=1)],
    delta: Annotated[str, typer.Option(metavar="FLOAT", help="A number, or a fraction such as 1e-4/7000.")],
    epsilon: Annotated[float | None, typer.Option(help="Find the noise for this budget.")] = None,
    noise_multiplier: Annotated[float | None, typer.Option(help="Find the budget that this noise spends.")] = None,
    accountant: Accountant = Accountant.prv,
    runs: Annotated[int, typer.Option(min=1, max=100_000, help="Epsilon is that of so many runs together.")] = 1,
    group_size: Annotated[int, typer.Option(min=1, help="Epsilon is that of so many records at once.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Convert between epsilon and the noise multiplier, for Poisson sampling."""
    from dpsweep.privacy.accounting import calibrate, epsilon_spent, search_noise
    from dpsweep.privacy.composition import composed_epsilon
    from dpsweep.privacy.mechanisms.base import Mechanism
    from dpsweep.privacy.risk import attack_curve, attack_words
    from dpsweep.study.fields import parse_number

    try:
        chance = parse_number(delta)
    except ValueError as error:
        raise UserError(f"--delta: {error}") from None
    if not 0 < chance < 1:
        raise UserError("--delta must lie between 0 and 1, and should be below 1 / --examples.")
    if batch_size > examples:
        raise UserError("--batch-size cannot exceed --examples.")
    given = [value for value in (epsilon, noise_multiplier) if value is not None]
    if len(given) != 1:
        raise UserError("Give either --epsilon or --noise-multiplier.")
    if not 0 < given[0] < math.inf:
        raise UserError(f"--{'noise-multiplier' if epsilon is None else 'epsilon'} must be positive and finite.")
    if group_size > 1 and accountant == "rdp":
        raise UserError("The RDP accountant does not cover groups. Leave out --accountant.")
    if group_size > examples:
        raise UserError("--group-size cannot exceed --examples.")
    rate, together = batch_size / examples, accountant == "prv" and runs * group_size > 1

    def spend(noise: float) -> float:
        if not together:
            return epsilon_spent(noise, rate, steps * runs, chance, accountant.value)
        spent = composed_epsilon([Mechanism(rate, noise, steps)] * runs, chance, group_size)
        if spent == math.inf:
            raise UserError(f"No finite epsilon is found at delta {chance:g}. Use more noise, or a larger delta.")
        return spent

    if epsilon is None:
        noise = given[0]
    elif together:
        start = calibrate(epsilon / group_size, rate, steps * runs, chance, "rdp")
        noise = search_noise(epsilon, spend, start, f"for {runs} run(s) and groups of {group_size}")
    else:
        noise = calibrate(epsilon, rate, steps * runs, chance, accountant.value)
    if as_json:
        print(json.dumps({"epsilon": spend(noise), "noise_multiplier": noise}))
        return
    curve = attack_curve([[Mechanism(rate, noise, steps * runs)]], chance) if group_size == 1 else None
    print(
        f"Noise multiplier {noise:.7g} spends epsilon {round_up(spend(noise), 6):g} at delta {delta} for {group_size} "
        f"record(s) in {runs:,} run(s) ({'PLD' if together else accountant.upper()} accountant, {steps:,} steps each "
        f"at sampling rate {rate:.4g})." + (f" At that, {attack_words(curve)}." if curve else "")
    )
