"""Checks on numeric arguments."""

import math
from numbers import Integral, Real

from whyfor.errors import OptionError


def check_count(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def check_amount(name: str, value: object, zero: bool = False) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or not (value or zero):
        raise OptionError(
            f"{name} must be a number {'from 0 up' if zero else 'above 0'}, not {value!r}."
        )
    return float(value)
