"""What a check is. Any object that follows `Check` can be passed in `checks=`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

from whyfor.estimation import Effect, Estimate
from whyfor.refutation.result import Refutation, Verdict


@dataclass(frozen=True)
class Trial:
    """The settings that `refute` hands to every check."""

    level: float
    """This check's share of the overall false-alarm rate."""
    simulations: int | None
    seed: int


@runtime_checkable
class Check(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, effect: Estimate, trial: Trial) -> Refutation: ...


class EffectCheck(ABC):
    """A check on an estimate that comes from a graph, under the `strategies` that it suits."""

    name: ClassVar[str]
    tests: ClassVar[str]
    cannot_see: ClassVar[str] = "hidden confounding"
    remedy: ClassVar[str]
    strategies: ClassVar[tuple[str, ...] | None] = None
    simulates: ClassVar[bool] = False

    def run(self, effect: Estimate, trial: Trial) -> Refutation:
        if not isinstance(effect, Effect):
            return self.result("not applicable", f"It does not suit {effect.method}.")
        if self.strategies and effect.estimand.strategy not in self.strategies:
            strategy = effect.estimand.strategy
            return self.result("not applicable", f"It does not suit the {strategy} strategy.")
        return self.examine(effect, trial)

    @abstractmethod
    def examine(self, effect: Effect, trial: Trial) -> Refutation: ...

    def result(
        self, verdict: Verdict, finding: str, p_value: float | None = None, **details: Any
    ) -> Refutation:
        step = self.remedy if verdict in ("refuted", "inconclusive") else ""
        return Refutation(
            self.name, verdict, finding, self.tests, self.cannot_see, step, p_value, details
        )
