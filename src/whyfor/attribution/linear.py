"""Closed forms for a model in which every node is a line in its parents, plus noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from whyfor.scm import SCM
from whyfor.scm.continuous import Additive
from whyfor.scm.variables import Labels, Number

_MOST_POINTS = 16


@dataclass(frozen=True, eq=False)
class Linear:
    """Each array's first axis holds the estimate and then its draws. The target is last."""

    slopes: np.ndarray
    """Nodes by parents."""
    intercepts: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, model: SCM, nodes: tuple[str, ...]) -> "Linear | None":
        found = {}
        for node in nodes:
            one, training = model.mechanisms[node], model.training
            is_free = training is not None and node not in training.overrides
            is_root = not model.graph.parents[node] and not isinstance(
                model.variables[node], Labels
            )
            if training and is_free and is_root and not isinstance(one, Additive):
                family = training.family(node, (), model.variables, model.seed)
                one = Additive.of(family, Number(node), "linear", logs=False, trees=False)
            if not (isinstance(one, Additive) and one.is_linear):
                return None
            found[node] = one
        count = 1 + len(found[nodes[0]].stretches)
        slopes = np.zeros((count, len(nodes), len(nodes)))
        intercepts, variances = np.zeros((2, count, len(nodes)))
        for j, (node, one) in enumerate(found.items()):
            surface, inputs = one.surface, one.surface.basis.inputs
            drawn = np.vstack([surface.coefficients, surface.coefficients + surface.deviations])
            own = drawn[:, 1:] / [i.scale for i in inputs]
            slopes[:, j, list(map(nodes.index, model.graph.parents[node]))] = own
            intercepts[:, j] = drawn[:, 0] - own @ np.array([i.centre for i in inputs])
            variances[:, j] = one.variance * np.r_[1, one.stretches] ** 2
        return cls(slopes, intercepts, variances)

    def effects(self) -> np.ndarray:
        """The total effect of each node on the target."""
        effects = np.zeros_like(self.intercepts)
        effects[:, -1] = 1
        for j in reversed(range(effects.shape[1])):
            effects += effects[:, j, None] * self.slopes[:, j]
        return effects

    def means(self) -> np.ndarray:
        means = self.intercepts.copy()
        for j in range(means.shape[1]):
            means[:, j] += np.sum(self.slopes[:, j] * means, axis=1)
        return means

    def anomaly(self, rows: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        values = np.column_stack(list(rows.values()))
        versions = zip(self.slopes, self.intercepts, self.effects(), strict=True)
        drawn = (
            (values - values @ slopes.T - base) * effects for slopes, base, effects in versions
        )
        parts = next(drawn)
        return parts, np.sqrt(sum((one - parts) ** 2 for one in drawn) / (len(self.slopes) - 1))

    def influence(self) -> tuple[np.ndarray, np.ndarray]:
        return _summarised(self.effects() ** 2 * self.variances)

    def change_to(self, other: "Linear") -> tuple[np.ndarray, np.ndarray]:
        """Shapley values as integrals along the blend of the two models (Owen, 1972).

        The mean is a polynomial in the blend, so Gauss's rule is exact up to paths of 32 nodes.
        """
        slopes, intercepts = other.slopes - self.slopes, other.intercepts - self.intercepts
        points = min(intercepts.shape[1] // 2 + 1, _MOST_POINTS)
        parts = np.zeros_like(intercepts)
        for point, weight in zip(*np.polynomial.legendre.leggauss(points), strict=True):
            share = (point + 1) / 2
            blend = replace(
                self,
                slopes=self.slopes + share * slopes,
                intercepts=self.intercepts + share * intercepts,
            )
            moves = intercepts + np.einsum("djp,dp->dj", slopes, blend.means())
            parts += weight / 2 * blend.effects() * moves
        return _summarised(parts)


def _summarised(drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return drawn[0], np.sqrt(np.mean((drawn[1:] - drawn[0]) ** 2, axis=0))
