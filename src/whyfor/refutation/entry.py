"""The registry of checks, and the call that runs them."""

from collections.abc import Iterable
from numbers import Integral

from whyfor.errors import OptionError, choose
from whyfor.estimation import Estimate
from whyfor.refutation.balance import Balance
from whyfor.refutation.overlap import Overlap
from whyfor.refutation.placebo import Placebo
from whyfor.refutation.protocol import Check, Trial
from whyfor.refutation.random_common_cause import RandomCommonCause
from whyfor.refutation.result import Refutations
from whyfor.refutation.subset import Subset
from whyfor.runtime import serial_blas

FALSE_ALARM_RATE = 0.05
MAX_SIMULATIONS = 10_000

_ALL: list[Check] = [
    Overlap(),
    Balance(),
    Placebo(),
    RandomCommonCause(),
    Subset(),
]
CHECKS = {check.name: check for check in _ALL}

Checks = str | Check | Iterable[str | Check] | None


def refute(
    effect: Estimate, checks: Checks = None, *, simulations: int | None = None, seed: int = 0
) -> Refutations:
    """Try to break an estimate. Together the checks refute at most 5% of sound analyses.

    `checks` are names or settings objects. `simulations` is the number of replicates for each
    check that re-estimates: by default 100 where that is cheap, and fewer for slow estimators.
    """
    if not isinstance(effect, Estimate):
        raise OptionError(f"refute takes what estimate returns, not {type(effect).__name__}.")
    chosen = resolve_checks(checks, simulations)
    trial = Trial(FALSE_ALARM_RATE / max(len(chosen), 1), simulations, seed)
    with serial_blas():
        return Refutations(tuple(check.run(effect, trial) for check in chosen))


def resolve_checks(checks: Checks, simulations: int | None) -> list[Check]:
    if checks is None:
        checks = CHECKS
    elif isinstance(checks, str) or not isinstance(checks, Iterable):
        checks = [checks]
    chosen = [CHECKS[choose("check", c, CHECKS)] if isinstance(c, str) else c for c in checks]
    for check in chosen:
        if isinstance(check, type) or not isinstance(check, Check):
            raise OptionError(f"A check is a name or an object such as Subset(0.5), not {check!r}.")
    if simulations is not None:
        if not isinstance(simulations, Integral) or not 1 <= simulations <= MAX_SIMULATIONS:
            raise OptionError(f"simulations must be a whole number from 1 to {MAX_SIMULATIONS:,}.")
        if not any(getattr(check, "simulates", True) for check in chosen):
            raise OptionError("None of these checks simulates, so simulations= has no use.")
    return chosen
