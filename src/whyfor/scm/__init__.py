"""Structural causal models: a graph with a fitted mechanism for each node."""

from whyfor.scm.model import SCM
from whyfor.scm.protocol import Mechanism, Variable

__all__ = ["SCM", "Mechanism", "Variable"]
