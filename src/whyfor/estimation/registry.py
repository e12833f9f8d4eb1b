"""The estimators that can be named, and the default for each strategy."""

from whyfor.estimation.aipw import AIPW
from whyfor.estimation.dml import DML
from whyfor.estimation.protocol import Estimator
from whyfor.estimation.regression import Regression
from whyfor.estimation.weighting import Weighting

_ALL: list[Estimator] = [
    AIPW(),
    Regression(),
    Weighting(),
    DML(),
]
ESTIMATORS = {estimator.name: estimator for estimator in _ALL}

DEFAULTS = {
    "adjustment": "aipw",
}
