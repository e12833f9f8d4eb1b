"""Checks that try to break an estimate."""

from whyfor.refutation.balance import Balance
from whyfor.refutation.entry import CHECKS, refute
from whyfor.refutation.overlap import Overlap
from whyfor.refutation.placebo import Placebo
from whyfor.refutation.protocol import Check, EffectCheck, EstimateCheck, Trial
from whyfor.refutation.random_common_cause import RandomCommonCause
from whyfor.refutation.result import Refutation, Refutations
from whyfor.refutation.subset import Subset

__all__ = [
    "CHECKS",
    "Balance",
    "Check",
    "EffectCheck",
    "EstimateCheck",
    "Overlap",
    "Placebo",
    "RandomCommonCause",
    "Refutation",
    "Refutations",
    "Subset",
    "Trial",
    "refute",
]
