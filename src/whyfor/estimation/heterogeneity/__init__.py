"""Effects for each row, and the decisions that follow from them."""

from whyfor.estimation.heterogeneity.assessment import Heterogeneity
from whyfor.estimation.heterogeneity.learners import (
    DRLearner,
    Forest,
    RLearner,
    SLearner,
    TLearner,
    XLearner,
)
from whyfor.estimation.heterogeneity.policy import Policy

__all__ = [
    "DRLearner",
    "Forest",
    "Heterogeneity",
    "Policy",
    "RLearner",
    "SLearner",
    "TLearner",
    "XLearner",
]
