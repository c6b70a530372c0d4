"""The arguments of `dpsweep privacy`."""

import math

from dpsweep.errors import UserError
from dpsweep.privacy.accounting import Accountant, calibrate, epsilon_spent
from dpsweep.study.fields import parse_number


def convert(
    examples: int,
    batch_size: int,
    steps: int,
    delta_text: str,
    epsilon: float | None,
    noise_multiplier: float | None,
    accountant: Accountant,
) -> dict[str, float]:
    try:
        delta = parse_number(delta_text)
    except ValueError as error:
        raise UserError(f"--delta: {error}") from None
    if not 0 < delta < 1:
        raise UserError("--delta must lie between 0 and 1, and should be below 1 / --examples.")
    if batch_size > examples:
        raise UserError("--batch-size cannot exceed --examples.")
    given = [value for value in (epsilon, noise_multiplier) if value is not None]
    if len(given) != 1:
        raise UserError("Give either --epsilon or --noise-multiplier.")
    if not 0 < given[0] < math.inf:
        raise UserError(f"--{'noise-multiplier' if epsilon is None else 'epsilon'} must be positive and finite.")
    mechanism = (batch_size / examples, steps, delta, accountant)
    noise = given[0] if epsilon is None else calibrate(epsilon, *mechanism)
    return {"epsilon": epsilon_spent(noise, *mechanism), "noise_multiplier": noise}
