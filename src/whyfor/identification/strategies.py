"""The registry of identification strategies, and the call that tries them."""

from typing import Protocol, runtime_checkable

from whyfor.errors import NotIdentified, choose
from whyfor.graph import GraphLike, Names
from whyfor.identification.adjustment import Adjustment
from whyfor.identification.estimand import Estimand
from whyfor.identification.question import Question


@runtime_checkable
class Identifier(Protocol):
    def identify(self, question: Question) -> Estimand:
        """Return the estimand, or raise `NotIdentified` with the reason."""


STRATEGIES: dict[str, Identifier] = {"adjustment": Adjustment()}


def identify(
    graph: GraphLike,
    treatment: Names,
    outcome: Names,
    *,
    effect: str = "total",
    strategy: str | Identifier | None = None,
) -> Estimand:
    """Find how data can give the effect of `treatment` on `outcome`, or raise `NotIdentified`.

    `strategy` is a name or an identifier, such as `Adjustment(["age"])` for a set of your own.
    """
    question = Question.ask(graph, treatment, outcome, effect)
    if isinstance(strategy, Identifier):
        return strategy.identify(question)
    names = list(STRATEGIES) if strategy is None else [choose("strategy", strategy, STRATEGIES)]
    failures = []
    for name in names:
        try:
            return STRATEGIES[name].identify(question)
        except NotIdentified as failure:
            failures.append(failure)
    raise failures[0]
