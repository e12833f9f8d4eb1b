"""From a graph and a question to an estimand, with no data."""

from whyfor.identification.adjustment import Adjustment, adjustment_sets
from whyfor.identification.estimand import Estimand
from whyfor.identification.question import Question
from whyfor.identification.strategies import STRATEGIES, Identifier, identify

__all__ = [
    "STRATEGIES",
    "Adjustment",
    "Estimand",
    "Identifier",
    "Question",
    "adjustment_sets",
    "identify",
]
