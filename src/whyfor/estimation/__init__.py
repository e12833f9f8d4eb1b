"""From an estimand and a table to an estimate."""

from whyfor.estimation.aipw import AIPW
from whyfor.estimation.design import Design
from whyfor.estimation.dml import DML
from whyfor.estimation.effect import Effect
from whyfor.estimation.entry import estimate
from whyfor.estimation.external import External
from whyfor.estimation.heterogeneity import (
    DRLearner,
    Forest,
    Heterogeneity,
    Policy,
    RLearner,
    SLearner,
    TLearner,
    XLearner,
)
from whyfor.estimation.limits import Bounds, bounds
from whyfor.estimation.matching import Matching, PropensityMatching, Stratification
from whyfor.estimation.protocol import Estimator, Fit, Supports
from whyfor.estimation.registry import ESTIMATORS, estimators_for
from whyfor.estimation.regression import Regression
from whyfor.estimation.result import Estimate
from whyfor.estimation.target import Target
from whyfor.estimation.weighting import Weighting

__all__ = [
    "AIPW",
    "DML",
    "ESTIMATORS",
    "Bounds",
    "DRLearner",
    "Design",
    "Effect",
    "Estimate",
    "Estimator",
    "External",
    "Fit",
    "Forest",
    "Heterogeneity",
    "Matching",
    "Policy",
    "PropensityMatching",
    "RLearner",
    "Regression",
    "SLearner",
    "Stratification",
    "Supports",
    "TLearner",
    "Target",
    "Weighting",
    "XLearner",
    "bounds",
    "estimate",
    "estimators_for",
]
