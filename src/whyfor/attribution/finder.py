"""From rows to the best causes of each. It needs no other rows, so it can go to any partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whyfor.attribution import cases
from whyfor.attribution.answer import MOST_DOUBT
from whyfor.attribution.findings import Basis, Cases
from whyfor.attribution.monotonicity import Monotonicity
from whyfor.attribution.network import Network
from whyfor.attribution.nodes import mechanism
from whyfor.scm import SCM
from whyfor.scm.cells import distinct
from whyfor.scm.laws import Law
from whyfor.stats.compiled import announcing_compilation

_UNKNOWN = 2


@dataclass(frozen=True, eq=False)
class Finder:
    free: Network
    oriented: Sequence[Network] | None
    """With monotonicity, if that is assumed: toward the outcome being off, and on."""
    preventive: np.ndarray
    certain: Mapping[int, Law]
    """The laws that rule some values out, by place."""
    position: Mapping[str, int]
    """In the user's graph."""
    search: cases.Search
    level: float

    @classmethod
    def of(
        cls, model: SCM, outcome: str, monotone: Monotonicity | None, candidates: frozenset[str],
        size: int, min_gain: float, level: float,
    ) -> "Finder":  # fmt: skip
        graph, oriented = model.graph, None
        laws = {node: mechanism(model, node).estimate for node in graph.ancestors(outcome)}
        free = Network.of(graph, outcome, laws, model.seed)
        preventive = np.isin(free.names, monotone.preventive if monotone else [])
        if monotone is not None:
            imposed = Network.of(graph, outcome, monotone.laws(model), model.seed)
            oriented = [imposed.recoded(cases.toward(preventive, value)) for value in (0, 1)]
        witnessed = [mechanism(model, node).witnessed for node in free.names]
        return cls(
            free,
            oriented,
            preventive,
            {j: law for j, law in enumerate(witnessed) if np.isin(law.parameters, (0, 1)).any()},
            {node: place for place, node in enumerate(graph.nodes)},
            cases.Search(np.isin(free.names, list(candidates)).astype(np.uint8), size, min_gain),
            level,
        )

    @staticmethod
    def coded(values: np.ndarray) -> np.ndarray:
        """A node's encoded column as the finder takes it."""
        return np.fmin(values, _UNKNOWN).astype(np.uint8)

    def __call__(self, columns: Sequence[np.ndarray]) -> Cases:
        """From a coded column for each of `free.names`."""
        values, names = np.array(columns), self.free.names
        missing = values.max(axis=0) == _UNKNOWN
        values &= 1
        first, kind = distinct(values, len(missing))
        kinds, possible = values[:, first], np.ones(len(first), bool)
        for node, law in self.certain.items():
            parents = list(kinds[list(self.free.parents[node])])
            possible &= law.chance(parents)[..., 0] != 1 - kinds[node]
        with announcing_compilation():
            if self.oriented is None:
                found, sets = cases.by_bounds(self.free, kinds, possible, self.search)
            else:
                networks = self.oriented, self.free, self.preventive
                found, sets = cases.by_value(*networks, kinds, possible, self.search, self.level)
        results = {name: column[kind] for name, column in self._columns(found, possible).items()}
        for name, column in results.items() if missing.any() else ():
            column[missing] = {"basis": Basis.MISSING, "causes": 0, "exact": 1}.get(name, np.nan)
        named = (sorted((names[i] for i in one), key=self.position.__getitem__) for one in sets)
        return Cases(tuple(map(tuple, named)), results, dict(zip(names, values, strict=True)))

    def reach(self, case: Sequence[np.ndarray]) -> np.ndarray:
        """The nodes that can have mattered in one case."""
        values = np.array(case)
        if self.oriented is None:
            return np.ones(len(values), np.uint8)
        swapped = cases.toward(self.preventive, outcome := values[-1, 0])
        return self.oriented[outcome].live(values ^ swapped[:, None])[:, 0]

    def _columns(self, found: cases.Findings, possible: np.ndarray) -> dict[str, np.ndarray]:
        basis = np.select(
            [~possible, found.choice == 0, found.doubt > MOST_DOUBT],
            [Basis.IMPOSSIBLE, Basis.NO_CAUSE, Basis.EMPTY_CELLS],
            Basis.BOUNDS if self.oriented is None else Basis.VALUE,
        )

        def given(column: np.ndarray) -> np.ndarray:
            return np.where(basis == Basis.EMPTY_CELLS, np.nan, column)

        return {
            "causes": found.choice,
            "ccce": given(found.value),
            "low": given(found.low),
            "high": given(found.high),
            "bound_low": found.bound_low,
            "bound_high": found.bound_high,
            "gain": given(np.maximum(found.value - found.best_member, 0)),
            "synergy": given(found.value - found.member_sum),
            "basis": basis,
            "exact": ~found.simulated,
            "monte_carlo_error": found.error,
        }
