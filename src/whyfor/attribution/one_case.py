"""One case in full: its best set of causes, and each cause alone."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from whyfor.attribution.answer import span
from whyfor.attribution.explanation import BASES, Explanation, as_rows, candidates_for, explain
from whyfor.attribution.monotonicity import Monotone, level
from whyfor.attribution.summary import MEANING, NUMBERS
from whyfor.display import Block, Bullets, Grid, Heading, Result, plain
from whyfor.errors import DataError, listing
from whyfor.graph import Names
from whyfor.scm import SCM


@dataclass(frozen=True)
class Reason:
    causes: str
    ccce: float
    low: float
    high: float
    bound_low: float
    bound_high: float


@dataclass(frozen=True, repr=False)
class Case(Result):
    title: str
    facts: dict[str, Any]
    reasons: tuple[Reason, ...]
    """The best set first, and then each cause that could have mattered alone."""
    assumed: bool
    notes: tuple[str, ...]

    def blocks(self) -> list[Block]:
        rows = [
            (
                reason.causes,
                "-" if np.isnan(reason.ccce) else f"{reason.ccce:.3f}",
                span((reason.low, reason.high)),
                span((reason.bound_low, reason.bound_high)),
            )
            for reason in self.reasons
        ]
        facts = listing((f"{node} is {value}" for node, value in self.facts.items()), most=30)
        return [
            Heading(self.title),
            f"In this case {facts}. {MEANING[self.assumed]}",
            Grid(("Causes", "CCCE", "95% interval", "Bounds"), rows) if rows else "No cause found.",
            Bullets(self.notes),
        ]

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))


def explain_case(
    model: SCM,
    outcome: str,
    case: Any,
    *,
    size: int = 1,
    causes: Names | None = None,
    min_gain: float = 0.0,
    monotone: Monotone = "test",
) -> Case:
    """Why one case turned out as it did. `case` is a mapping of values, or a frame of one row."""
    row = as_rows(case)
    if len(row) != 1:
        raise DataError(f"explain_case takes one row, not {len(row):,}. Use top_causes for many.")
    best = explain(
        model, outcome, row, size=size, causes=causes, min_gain=min_gain, monotone=monotone
    )
    if (basis := BASES[best.columns["basis"][0]]).startswith("not explained"):
        raise DataError(f"This case is {basis}. Check its values.")
    outcome = best.outcome
    singles = [
        reason
        for cause in sorted(candidates_for(model, outcome, causes))
        for reason in _reasons(explain(model, outcome, row, causes=cause, monotone=monotone))
    ]
    singles.sort(key=lambda reason: -np.fmax(reason.ccce, reason.bound_low))
    reasons = {reason.causes: reason for reason in [*_reasons(best), *singles]}
    values = {n: level(model, n, best.values[n][0]) for n in model.graph.order if n in best.values}
    title = f"Why {outcome} is {values[outcome]} in this case"
    return Case(title, values, tuple(reasons.values()), best.assumed, best.notes)


def _reasons(found: Explanation) -> list[Reason]:
    members = found.sets[found.columns["causes"][0]]
    names = " + ".join(found.name(node, found.values[node][0]) for node in members)
    return [Reason(names, *(float(found.columns[n][0]) for n in NUMBERS))] if members else []
