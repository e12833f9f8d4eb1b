"""Checks that try to break an estimate."""

from whyfor.refutation.agreement import Agreement
from whyfor.refutation.balance import Balance
from whyfor.refutation.bootstrap import Bootstrap
from whyfor.refutation.entry import CHECKS, refute
from whyfor.refutation.graph import GraphCheck
from whyfor.refutation.model import refute_model
from whyfor.refutation.negative_control import NegativeControl
from whyfor.refutation.overlap import Overlap
from whyfor.refutation.placebo import Placebo
from whyfor.refutation.protocol import Check, EffectCheck, EstimateCheck, Trial
from whyfor.refutation.random_common_cause import RandomCommonCause
from whyfor.refutation.result import Refutation, Refutations
from whyfor.refutation.sensitivity import Sensitivity
from whyfor.refutation.simulated_outcome import DummyOutcome, SimulatedOutcome
from whyfor.refutation.specification import Specification
from whyfor.refutation.subset import Subset

__all__ = [
    "CHECKS",
    "Agreement",
    "Balance",
    "Bootstrap",
    "Check",
    "DummyOutcome",
    "EffectCheck",
    "EstimateCheck",
    "GraphCheck",
    "NegativeControl",
    "Overlap",
    "Placebo",
    "RandomCommonCause",
    "Refutation",
    "Refutations",
    "Sensitivity",
    "SimulatedOutcome",
    "Specification",
    "Subset",
    "Trial",
    "refute",
    "refute_model",
]
