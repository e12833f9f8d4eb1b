"""The registry of checks, and the call that runs them."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from whyfor.errors import OptionError, choose
from whyfor.estimation import Estimate
from whyfor.refutation.balance import Balance
from whyfor.refutation.overlap import Overlap
from whyfor.refutation.placebo import Placebo
from whyfor.refutation.protocol import Check, EstimateCheck, Trial
from whyfor.refutation.random_common_cause import RandomCommonCause
from whyfor.refutation.result import Refutation, Refutations
from whyfor.refutation.subset import Subset
from whyfor.runtime import serial_blas

FALSE_ALARM_RATE = 0.05
MAX_SIMULATIONS = 10_000

# In the order of the output. Checks for different kinds of estimate may share a name.
_ALL: list[EstimateCheck[Any]] = [
    Overlap(),
    Balance(),
    Placebo(),
    RandomCommonCause(),
    Subset(),
]


@dataclass(frozen=True)
class _Named:
    """Whichever check of this name suits the estimate."""

    name: str
    options: tuple[EstimateCheck[Any], ...]

    @property
    def simulates(self) -> bool:
        return any(check.simulates for check in self.options)

    def run(self, effect: Estimate, trial: Trial) -> Refutation:
        own = (check for check in self.options if isinstance(effect, check.kind))
        return next(own, self.options[0]).run(effect, trial)


CHECKS: dict[str, Check] = {
    check.name: _Named(check.name, tuple(one for one in _ALL if one.name == check.name))
    for check in _ALL
}

Checks = str | Check | Iterable[str | Check] | None


def refute(
    effect: Estimate, checks: Checks = None, *, simulations: int | None = None, seed: int = 0
) -> Refutations:
    """Try to break an estimate. Together the checks refute at most 5% of sound analyses.

    `checks` are names or settings objects; by default, a set that suits the estimate.
    `simulations` is the number of replicates for each check that re-estimates: by default 100
    where that is cheap, and fewer for slow estimators.
    """
    if not isinstance(effect, Estimate):
        raise OptionError(f"refute takes what estimate returns, not {type(effect).__name__}.")
    chosen = resolve_checks(default_checks(effect) if checks is None else checks, simulations)
    trial = Trial(FALSE_ALARM_RATE / max(len(chosen), 1), simulations, seed)
    with serial_blas():
        return Refutations(tuple(check.run(effect, trial) for check in chosen))


def default_checks(effect: Estimate) -> list[Check]:
    return [check for check in _ALL if check.suits(effect) and check.is_default(effect)]


def resolve_checks(
    checks: str | Check | Iterable[str | Check], simulations: int | None
) -> list[Check]:
    if isinstance(checks, str) or not isinstance(checks, Iterable):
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
