"""What one more edge would do to an estimand."""

from dataclasses import dataclass, replace

from whyfor.errors import Error, listing
from whyfor.graph import Graph
from whyfor.graph.text import spell
from whyfor.identification import (
    Adjustment,
    Estimand,
    FrontDoor,
    Identifier,
    Instrument,
    Mediation,
    identify,
)
from whyfor.identification.strategies import STRATEGIES


@dataclass(frozen=True)
class Repair:
    edge: str
    changes_estimand: bool
    consequence: str = ""
    """Completes the sentence 'With this edge, ...'."""


def repairs(estimand: Estimand, x: str, y: str) -> list[Repair]:
    """Each edge between the two that leaves the graph acyclic, and whether the estimand holds."""
    graph = estimand.graph
    options = {
        f"{spell(tail)} -> {spell(head)}": graph.replace(edges=[*graph.edges, (tail, head)])
        for tail, head in ((x, y), (y, x))
        if head not in graph.ancestors(tail)
    }
    hidden = [*graph.bidirected, (min(x, y), max(x, y))]
    options[f"{spell(x)} <-> {spell(y)}"] = graph.replace(bidirected=hidden)
    return [
        Repair(edge, False)
        if _holds(estimand, one)
        else Repair(edge, True, _instead(estimand, one))
        for edge, one in options.items()
    ]


def is_costly(options: list[Repair]) -> bool:
    """Whether one of the arrows, which stand before the hidden cause, changes the estimand."""
    return any(one.changes_estimand for one in options[:-1])


def describe(options: list[Repair]) -> str:
    harmless = [one.edge for one in options if not one.changes_estimand]
    sentences = [f"Adding {listing(harmless, 'or')} would leave the estimand as it is."]
    by_consequence: dict[str, list[str]] = {}
    for one in options:
        if one.changes_estimand:
            by_consequence.setdefault(one.consequence, []).append(one.edge)
    changes = [f"With {listing(edges, 'or')}, {then}." for then, edges in by_consequence.items()]
    return " ".join(sentences * bool(harmless) + changes)


def pinned(estimand: Estimand) -> Identifier:
    """The identifier that makes the same choices as the estimand, or fails."""
    held = list(estimand.adjustment)
    identifiers: dict[str, Identifier] = {
        "adjustment": Adjustment(held),
        "instrument": Instrument(list(estimand.instruments), held),
        "frontdoor": FrontDoor(list(estimand.mediators), held),
        "mediation": Mediation(held),
    }
    return identifiers.get(estimand.strategy, STRATEGIES["formula"])


def unaided(estimand: Estimand, graph: Graph) -> Estimand | None:
    """What `identify` makes of the same question on this graph, if anything."""
    question = estimand.question
    treatments = [name for name in question.treatments if name not in question.held]
    mediators = question.mediators or None
    try:
        return identify(
            graph, treatments, question.outcome, effect=question.effect, mediators=mediators
        )
    except Error:
        return None


def _holds(estimand: Estimand, graph: Graph) -> bool:
    try:
        again = pinned(estimand).identify(replace(estimand.question, graph=graph))
    except Error:
        return False
    return estimand.strategy != "formula" or again.formula == estimand.formula


def _instead(estimand: Estimand, graph: Graph) -> str:
    if (other := unaided(estimand, graph)) is None:
        return "the effect would not be identified"
    if other.strategy == "adjustment":
        return (
            f"the estimand would change, to adjusting for {listing(other.adjustment) or 'nothing'}"
        )
    if other.strategy == "instrument":
        return f"the estimand would change, to instrumenting by {listing(other.instruments)}"
    return f"the estimand would change, to the {other.strategy} strategy"
