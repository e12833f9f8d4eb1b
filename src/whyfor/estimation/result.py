"""What every estimate has, whichever design it comes from."""

from dataclasses import dataclass
from typing import Any

from whyfor.display import Block, Bullets, Grid, Heading, Result, number, plain
from whyfor.stats.inference import Uncertainty


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Result):
    uncertainty: Uncertainty
    n: int
    method: str
    question: str
    """What the value is, to complete the sentence '... is 2.0'."""
    description: str
    """How it was estimated, to complete the sentence 'Estimated by ...'."""
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def value(self) -> float:
        return self.uncertainty.value

    @property
    def std_error(self) -> float:
        return self.uncertainty.std_error

    @property
    def p_value(self) -> float:
        """For the hypothesis of no effect."""
        return self.uncertainty.p_value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return self.uncertainty.interval(level)

    def answer(self) -> list[Block]:
        """The number and its caveats, without the assumptions."""
        value, span = shown(self.uncertainty)
        error, p = number(self.std_error, self.std_error), self.p_value
        row = [value, span, error, "<0.001" if p < 0.001 else f"{p:.3f}", f"{self.n:,}"]
        return [
            Heading("Estimate"),
            f"{self.question} is {value} (95% interval {span}). Estimated by {self.description}.",
            Grid(["effect", "95% interval", "std. error", "p", "rows"], [row]),
            *self.details(),
            *([Bullets(self.notes)] if self.notes else []),
        ]

    def details(self) -> list[Block]:
        """What a kind of estimate adds below its number."""
        return []

    def blocks(self) -> list[Block]:
        return [*self.answer(), Heading("Assumptions"), Bullets(self.assumptions)]

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {
                "question": self.question,
                "value": self.value,
                "std_error": self.std_error,
                "interval": self.interval(),
                "p_value": self.p_value,
                "n": self.n,
                "method": self.method,
                "assumptions": self.assumptions,
                "notes": self.notes,
            }
        )


def shown(uncertainty: Uncertainty) -> tuple[str, str]:
    """A value and its 95% interval, to the precision that they have."""
    value, low, high = (
        number(x, uncertainty.std_error) for x in (uncertainty.value, *uncertainty.interval(0.95))
    )
    return value, f"{low} to {high}"
