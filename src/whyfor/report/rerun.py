"""What a reader needs in order to get the same result."""

import hashlib
import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from whyfor.errors import listing
from whyfor.estimation import Effect
from whyfor.estimation.registry import estimators_for
from whyfor.refutation import Refutations
from whyfor.refutation.repairs import pinned, unaided

_USUAL = {"effect": "total", "scale": "difference", "extrapolate": False, "folds": 5}


def software() -> str:
    libraries = [f"{name} {version(name)}" for name in ("whyfor", "numpy", "scipy", "lightgbm")]
    return f"{listing(libraries)}, on Python {platform.python_version()}."


def data_summary(effect: Effect) -> str:
    """With a digest of the values used, which does not depend on the order of the rows."""
    design, digest = effect.study.design.sample, hashlib.sha256()
    roles = [column.values for columns in design.roles.values() for column in columns]
    for values in (design.treatment.values, design.outcome, design.covariates.matrix, *roles):
        digest.update(np.ascontiguousarray(np.nan_to_num(values)).tobytes())
    whose = "the" if len(design) == effect.n else "a sample that has the"
    return (
        f"{effect.n:,} of {len(effect.table):,} rows, with {whose} fingerprint "
        f"{digest.hexdigest()[:12]}. The page holds summaries only, and none of the rows."
    )


def script(effect: Effect, checks: Refutations | None) -> str:
    """Python that repeats the analysis on a frame called `data`."""
    estimand, study, question = effect.estimand, effect.study, effect.estimand.question
    treatments = [name for name in question.treatments if name not in question.held]
    asked: dict[str, Any] = {
        "effect": question.effect,
        "mediators": list(question.mediators) or None,
    }
    is_named = estimators_for(estimand.strategy).get(effect.method) == study.estimator
    estimated = {
        "method": effect.method if is_named else study.estimator,
        "among": effect.among,
        "contrast": effect.contrast,
        "scale": study.target.scale,
        "extrapolate": study.target.extrapolate,
        **study.design.sampling,
    }
    usual = unaided(estimand, estimand.graph)
    asked["strategy"] = None if usual and usual.formula == estimand.formula else pinned(estimand)
    refuted = dict(checks.arguments) if checks else {}
    objects = [asked["strategy"], estimated["method"], *(refuted.get("checks") or ())]
    objects += [getattr(study.estimator, m, None) for m in ("outcome_model", "treatment_model")]
    objects += effect.contrast or ()
    kinds = {type(one) for one in objects if type(one).__module__ != "builtins"}
    imports = {f"from {kind.__module__} import {kind.__name__}" for kind in kinds}
    lines = [
        "import whyfor as wf",
        *sorted("import datetime" if "from datetime" in one else one for one in imports),
        "",
        f"graph = wf.Graph({str(estimand.graph)!r})",
        _call("estimand = wf.identify", f"graph, {treatments!r}, {question.outcome!r}", asked),
        _call("effect = wf.estimate", "estimand, data", estimated),
    ]
    if checks:
        lines.append(_call("checks = wf.refute", "effect", refuted))
    return "\n".join(lines)


def _call(function: str, leading: str, options: dict[str, Any]) -> str:
    given = [f"{k}={v!r}" for k, v in options.items() if v is not None and v != _USUAL.get(k)]
    return f"{function}({', '.join([leading, *given])})"
