"""The default learner for tables: boosted trees, which can carry a logit offset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from whyfor.prediction.features import TreeEncoding
from whyfor.runtime import generator

_SETTINGS: dict[str, Any] = {
    "learning_rate": 0.1,
    "num_leaves": 15,
    "lambda_l2": 1.0,
    "boost_from_average": False,
    # One thread keeps results the same on every machine.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
_MOST_ROUNDS = 1_000
_PATIENCE = 20
_STOPPING_SHARE = 0.15
# With fewer rows than this, a stopping set says too little, and the rounds are fixed.
_FEWEST_TO_STOP = 200
_FIXED_ROUNDS = 50


@dataclass(frozen=True, eq=False)
class Trees:
    encoding: TreeEncoding
    booster: Any
    start: np.ndarray
    """The log odds of each class, or of the second of two, or the mean."""

    @classmethod
    def fit(
        cls,
        X: Any,
        target: np.ndarray,
        classes: int,
        seed: int,
        weights: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
    ) -> "Trees":
        """The number of rounds is chosen on some of the rows, and then all are learnt from."""
        import lightgbm

        encoding, count = TreeEncoding.of(X), len(target)
        settings = _SETTINGS | {"min_data_in_leaf": int(np.clip(count // 20, 2, 20))}
        if classes:
            start = np.log(np.bincount(target.astype(int), minlength=classes).clip(0.5))
            initial = start + (np.zeros((count, classes)) if offsets is None else offsets)
            settings |= {"objective": "multiclass", "num_class": classes}
            if classes == 2:
                start, initial = np.diff(start), np.diff(initial)[:, 0]
                settings |= {"objective": "binary", "num_class": 1}
        else:
            start = np.array([np.average(target, weights=weights)])
            # LightGBM holds labels in single precision, which a large mean would use up.
            target, initial = target - start, np.zeros(count)
            settings |= {"objective": "l2"}
        matrix = encoding(X)

        def subset(rows: np.ndarray, reference: Any = None) -> Any:
            return lightgbm.Dataset(
                matrix[rows],
                target[rows],
                reference,
                weight=None if weights is None else weights[rows],
                init_score=initial[rows],
                categorical_feature=list(encoding.levels),
            )

        rounds = _FIXED_ROUNDS
        if count >= _FEWEST_TO_STOP:
            stopping = generator(seed, "stopping").random(count) < _STOPPING_SHARE
            learning = subset(np.flatnonzero(~stopping))
            watched = [subset(np.flatnonzero(stopping), learning)]
            stop: list[Any] = [lightgbm.early_stopping(_PATIENCE, verbose=False)]
            trial = lightgbm.train(settings, learning, _MOST_ROUNDS, watched, callbacks=stop)
            rounds = max(trial.best_iteration, 1)
        return cls(encoding, lightgbm.train(settings, subset(np.arange(count)), rounds), start)

    def predict(self, X: Any) -> np.ndarray:
        """The mean, or the log odds."""
        return self.booster.predict(self.encoding(X), raw_score=True, num_threads=1) + self.start

    def predict_proba(self, X: Any) -> np.ndarray:
        odds = self.predict(X)
        return softmax(odds, axis=1) if odds.ndim == 2 else expit(np.column_stack([-odds, odds]))
