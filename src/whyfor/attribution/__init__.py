"""Why did this case happen? Counterfactual attribution, and the root causes of numbers."""

from whyfor.attribution.anomaly import attribute_anomaly
from whyfor.attribution.answer import Answer
from whyfor.attribution.change import attribute_change
from whyfor.attribution.contributions import Anomalies, Contributions
from whyfor.attribution.explanation import Explanation, explain, top_causes
from whyfor.attribution.measures import ace, ccce, pn, pns, post_tce, posterior, ps
from whyfor.attribution.monotonicity import Monotonicity, check_monotonicity
from whyfor.attribution.one_case import Case, explain_case
from whyfor.attribution.variance import arrow_strength, influence

__all__ = [
    "Anomalies",
    "Answer",
    "Case",
    "Contributions",
    "Explanation",
    "Monotonicity",
    "ace",
    "arrow_strength",
    "attribute_anomaly",
    "attribute_change",
    "ccce",
    "check_monotonicity",
    "explain",
    "explain_case",
    "influence",
    "pn",
    "pns",
    "post_tce",
    "posterior",
    "ps",
    "top_causes",
]
