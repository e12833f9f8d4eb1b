"""Whether an estimand still holds within the groups of one more node."""

from dataclasses import replace

from whyfor.errors import NotIdentified
from whyfor.identification.adjustment import Criterion
from whyfor.identification.estimand import Estimand
from whyfor.identification.formula import Formula
from whyfor.identification.frontdoor import FrontDoor
from whyfor.identification.instrument import Instrument
from whyfor.identification.mediation import Mediation


def objection_to_groups(estimand: Estimand, node: str) -> str | None:
    """For a node that the treatment does not affect: why its groups are biased, if they are."""
    question, given = estimand.question, (*estimand.adjustment, node)
    if node in estimand.adjustment:
        return None
    try:
        match estimand.strategy:
            case "adjustment":
                return Criterion(question).objection(given)
            case "frontdoor":
                FrontDoor(estimand.roles["mediators"], given).identify(question)
            case "instrument":
                Instrument(estimand.roles["instruments"], given).identify(question)
            case "mediation":
                Mediation(given).identify(question)
            case "formula" if not (estimand.periods and node in estimand.periods[0].covariates):
                graph = question.graph.replace(selected=question.graph.selected | {node})
                within = Formula().identify(replace(question, graph=graph))
                if within.formula != estimand.formula:
                    return "Within them the effect needs another formula."
    except NotIdentified as failure:
        return str(failure)
    return None
