"""Epsilons are shown rounded up, so that no figure claims less than was spent."""

from decimal import ROUND_CEILING, Context


def round_up(epsilon: float, digits: int) -> float:
    """To significant digits."""
    return float(Context(digits, ROUND_CEILING).create_decimal(repr(float(epsilon))))
