"""Nuisance models and cross-fitting."""

from whyfor.learners.covariates import Covariates
from whyfor.learners.crossfit import CrossFit, Model, check_model, cross_fit, describe_model
from whyfor.learners.task import Task
from whyfor.learners.treatment import Treatment

__all__ = [
    "Covariates",
    "CrossFit",
    "Model",
    "Task",
    "Treatment",
    "check_model",
    "cross_fit",
    "describe_model",
]
