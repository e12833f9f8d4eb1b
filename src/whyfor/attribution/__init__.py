"""Why did this case happen? Counterfactual attribution on a model of binary variables."""

from whyfor.attribution.answer import Answer
from whyfor.attribution.explanation import Explanation, explain, top_causes
from whyfor.attribution.measures import ace, ccce, pn, pns, post_tce, posterior, ps
from whyfor.attribution.monotonicity import Monotonicity, check_monotonicity
from whyfor.attribution.one_case import Case, explain_case

__all__ = [
    "Answer",
    "Case",
    "Explanation",
    "Monotonicity",
    "ace",
    "ccce",
    "check_monotonicity",
    "explain",
    "explain_case",
    "pn",
    "pns",
    "post_tce",
    "posterior",
    "ps",
    "top_causes",
]
