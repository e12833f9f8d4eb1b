"""Estimators that compare each row with similar rows of another arm."""

from whyfor.estimation.matching.distance import Matching
from whyfor.estimation.matching.propensity import PropensityMatching
from whyfor.estimation.matching.strata import Stratification

__all__ = ["Matching", "PropensityMatching", "Stratification"]
