"""Natural experiments: designs that need a story about time or a rule, in place of a graph."""

from whyfor.estimation.designs.cutoff.entry import discontinuity
from whyfor.estimation.designs.cutoff.result import Discontinuity
from whyfor.estimation.designs.differences.entry import did
from whyfor.estimation.designs.differences.result import DifferenceInDifferences
from whyfor.estimation.designs.synthetic.entry import synthetic_control
from whyfor.estimation.designs.synthetic.result import SyntheticControl

__all__ = [
    "DifferenceInDifferences",
    "Discontinuity",
    "SyntheticControl",
    "did",
    "discontinuity",
    "synthetic_control",
]
