"""The range of an effect that depends on edges of unknown direction."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NoReturn

from whyfor.display import Block, Bullets, Grid, Heading, Result, number, plain
from whyfor.errors import Error, NotIdentified, OptionError, listing
from whyfor.estimation import Effect
from whyfor.estimation.breakdown import Breakdown
from whyfor.estimation.result import shown
from whyfor.graph import PartialGraph
from whyfor.graph.structure import Edge
from whyfor.identification import Estimand
from whyfor.identification.classes import arrows_text, ask_class, deciding_choices
from whyfor.refutation import Refutations

MOST_CASES = 64

Findings = tuple[Estimand, Effect, Refutations, Breakdown | None]


@dataclass(frozen=True, eq=False)
class Case:
    """The answer if these `arrows` hold. With no causal path there is nothing to estimate."""

    arrows: tuple[Edge, ...]
    value: float
    estimand: Estimand | None = None
    effect: Effect | None = None
    checks: Refutations | None = None
    groups: Breakdown | None = None

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return (self.value, self.value) if self.effect is None else self.effect.interval(level)


@dataclass(frozen=True, repr=False, eq=False)
class PossibleEffects(Result):
    """What `analyze` gives where the graphs that fit disagree. One of the `cases` is true."""

    cases: tuple[Case, ...]

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest of the estimates."""
        values = [case.value for case in self.cases]
        return min(values), max(values)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Holds the interval of each case, and so covers whichever is true."""
        lows, highs = zip(*(case.interval(level) for case in self.cases), strict=True)
        return min(lows), max(highs)

    def blocks(self) -> list[Block]:
        effects = [case.effect for case in self.cases if case.effect is not None]
        error = max(effect.std_error for effect in effects)
        least, most, low, high = (number(x, error) for x in (*self.range, *self.interval()))
        blocks: list[Block] = [
            Heading(f"What is {effects[0].estimand.question}?"),
            f"The data cannot give one number. {effects[0].question} is one of those below, from "
            f"{least} to {most} (95% interval {low} to {high}). Decide from what you know which "
            "way these edges point, and direct them in the graph.",
            Grid(["effect", "95% interval", "if"], [_row(case) for case in self.cases]),
        ]
        for case in self.cases:
            if case.effect is not None and case.estimand is not None:
                checks = (f"{one.name}: {one.verdict}" for one in case.checks or ())
                blocks += [
                    Heading(f"If {arrows_text(case.arrows)}"),
                    " ".join([case.estimand.approach, *case.estimand.notes]),
                    f"Estimated by {case.effect.description}."
                    + (f" Checks: {'; '.join(checks)}." if case.checks else ""),
                    Bullets([*case.effect.notes, *case.effect.assumptions]),
                    *(case.groups.blocks() if case.groups else []),
                ]
        return blocks

    def save(self, *destination: object, **options: object) -> NoReturn:
        raise OptionError(
            "A report shows one estimate, but this effect has a range. Leave the report out to see "
            f"the range, or direct the edges, as in {arrows_text(self.cases[0].arrows)}."
        )

    def to_dict(self) -> dict[str, Any]:
        cases = [vars(case) | {"interval": case.interval()} for case in self.cases]
        return plain({"range": self.range, "interval": self.interval(), "cases": cases})


def possible_effects(
    graph: PartialGraph,
    treatments: tuple[str, ...],
    outcomes: tuple[str, ...],
    analyse: Callable[[PartialGraph], Findings],
    no_effect: float,
) -> PossibleEffects | None:
    """Analyse each part of the class that has an effect of its own. None if there is one part."""
    choices = list(islice(deciding_choices(graph, treatments, outcomes), MOST_CASES + 1))
    if len(choices) == 1:
        return None
    if len(choices) > MOST_CASES:
        raise NotIdentified(
            f"The graph leaves more than {MOST_CASES} possible effects, which is the limit. Direct "
            f"some of the undirected edges at {listing(treatments)}."
        )
    cases = []
    for arrows in choices:
        part = graph.orient(arrows)
        if not ask_class(part, treatments, outcomes, "total", None).on_causal_paths:
            cases.append(Case(arrows, no_effect))
            continue
        try:
            findings = analyse(part)
        except Error as error:
            # A range that left this case out might miss the truth.
            error.args = (f"In the case that {arrows_text(arrows)}: {error}",)
            raise
        cases.append(Case(arrows, findings[1].value, *findings))
    return PossibleEffects(tuple(cases))


def _row(case: Case) -> list[str]:
    condition = arrows_text(case.arrows)
    if case.effect is None:
        return [number(case.value), "no causal path", condition]
    refuted = " (a check refutes this estimate)" if case.checks and case.checks.refuted else ""
    return [*shown(case.effect.uncertainty), condition + refuted]
