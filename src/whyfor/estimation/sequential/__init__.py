"""The front door, mediation and the g-formula, each as a chain of regressions."""

from whyfor.estimation.sequential.estimators import SequentialAIPW, SequentialRegression

__all__ = ["SequentialAIPW", "SequentialRegression"]
