"""Gradient boosting with LightGBM, stopped early on rows set aside from the training folds."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfor.learners.covariates import Covariates, Rows
from whyfor.learners.treatment import Treatment
from whyfor.stats.blocks import row_slices, side_by_side

_BINNING = {
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": 10_000,
    "feature_pre_filter": False,
    "enable_bundle": False,
    # One thread for each model keeps results the same on every machine; folds run in parallel.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
_MOST_ROUNDS = 1_000
_CHECK_EVERY = 5
_PATIENCE = 2
# Trees go on only while they gain this share of the loss at a check.
_WORTHWHILE = 1e-3


@dataclass(frozen=True)
class Trees:
    """A fitted correction to a starting prediction. With no booster it is zero."""

    booster: Any = None

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        if self.booster is None:
            return np.zeros(len(inputs))
        return self.booster.predict(inputs, raw_score=True, num_threads=1)


def tree_inputs(
    covariates: Covariates, treatment: Treatment | None, rows: Rows, point: int | None = None
) -> np.ndarray:
    """The covariates, then the treatment that the rows had, or one of its points."""
    block = covariates.standardised(rows)
    if treatment is not None:
        values = treatment.values[rows] if point is None else treatment.points[[point]]
        features = treatment.features(values)
        block = side_by_side(block, np.broadcast_to(features, (len(block), features.shape[1])))
    return np.ascontiguousarray(block, dtype=np.float32)


class Booster:
    """Bins the inputs once, and fits trees to any subset of those `rows`."""

    def __init__(
        self, covariates: Covariates, treatment: Treatment | None, rows: np.ndarray
    ) -> None:
        import lightgbm

        width = tree_inputs(covariates, treatment, slice(0, 1)).shape[1]
        inputs = np.empty((len(rows), width), np.float32)
        for part in row_slices(len(rows), width):
            inputs[part] = tree_inputs(covariates, treatment, rows[part])
        # On few rows the search over bins is most of the cost, and a fine cut is only noise.
        self._binning = _BINNING | {"max_bin": int(np.clip(len(inputs) // 40, 31, 255))}
        binned = lightgbm.Dataset(inputs, np.zeros(len(inputs), np.float32), params=self._binning)
        self._binned = binned.construct()
        self._rows, self._lock = rows, threading.Lock()

    def fit(
        self,
        target: np.ndarray,
        start: np.ndarray,
        weights: np.ndarray,
        training: np.ndarray,
        stopping: np.ndarray,
        logistic: bool,
        settings: dict[str, Any],
        refit: bool,
    ) -> Trees:
        """Boost from `start`. With `refit`, the stopping rows are learnt from afterwards."""
        import lightgbm

        if len(training) < 4 * settings["min_data_in_leaf"] or len(stopping) < 5:
            return Trees()
        settings = self._binning | settings | {"objective": "binary" if logistic else "l2"}

        def subset(rows: np.ndarray) -> Any:
            with self._lock:
                data = self._binned.subset(np.searchsorted(self._rows, rows).tolist()).construct()
            data.set_label(target[rows]).set_init_score(start[rows])
            return data.set_weight(weights[rows] / weights[rows].mean())

        model = lightgbm.Booster(settings, subset(training))
        model.add_valid(subset(stopping), "stopping")
        best, best_loss = 0, model.eval_valid()[0][2]
        for rounds in range(_CHECK_EVERY, _MOST_ROUNDS + 1, _CHECK_EVERY):
            if any(model.update() for _ in range(_CHECK_EVERY)):
                break
            loss = model.eval_valid()[0][2]
            if loss < best_loss * (1 - _WORTHWHILE):
                best, best_loss = rounds, loss
            elif rounds - best >= _PATIENCE * _CHECK_EVERY:
                break
        if refit and best:
            model = lightgbm.Booster(settings, subset(np.union1d(training, stopping)))
            for _ in range(best):
                model.update()
        # Reloaded from text, the trees let go of the training buffers.
        return Trees(lightgbm.Booster(model_str=model.model_to_string(best)) if best else None)
