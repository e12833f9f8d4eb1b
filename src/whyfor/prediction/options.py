"""A check on numeric arguments."""

import math
from numbers import Real

from whyfor.errors import OptionError


def check_amount(name: str, value: object, zero: bool = False) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or not (value or zero):
        raise OptionError(
            f"{name} must be a number {'from 0 up' if zero else 'above 0'}, not {value!r}."
        )
    return float(value)
