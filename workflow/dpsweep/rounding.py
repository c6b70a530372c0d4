"""Rounding to significant digits: up for an epsilon that is claimed, down for one that an attack has shown."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context


def round_up(epsilon: float, digits: int) -> float:
    return float(Context(digits, ROUND_CEILING).create_decimal(repr(float(epsilon))))


def round_down(epsilon: float, digits: int) -> float:
    return float(Context(digits, ROUND_FLOOR).create_decimal(repr(float(epsilon))))
