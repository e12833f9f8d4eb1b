"""The call that takes a table to a partly directed graph."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

from whyfor.discovery.boss import boss
from whyfor.discovery.knowledge import Knowledge
from whyfor.discovery.pc import pc
from whyfor.discovery.result import Discovery
from whyfor.discovery.sample import FEWEST_ROWS, Sample, read_sample
from whyfor.errors import DataError, OptionError, check_count, choose, listing
from whyfor.graph import GraphLike, Names
from whyfor.graph.structure import Outline
from whyfor.runtime import generator, parallel_map, serial_blas
from whyfor.table import as_table

_ALPHA = 0.01
_PENALTY = 2.0
_BLOCK_PENALTY = 1.0


def discover(
    data: Any,
    *,
    columns: Names | None = None,
    method: str | None = None,
    form: str | None = None,
    tiers: Iterable[Names] | None = None,
    required: GraphLike = None,
    forbidden: GraphLike = None,
    alpha: float | None = None,
    penalty: float | None = None,
    resamples: int = 0,
    missing: str | None = None,
    seed: int = 0,
) -> Discovery:
    """Learn a causal graph. Edges that the data cannot direct stay undirected.

    Args:
        data: A pandas, Polars or Arrow frame.
        columns: The columns to search. By default, all.
        method: "boss" searches for the best score, and "pc" tests independences. The default is
            "boss" if the form is linear and "pc" otherwise, or the one whose setting is given.
        form: "linear" uses partial correlations, and "flexible" allows curves and categories.
            The default is linear where the data or their ranks look jointly normal.
        tiers: Lists of columns, earliest first. Nothing causes a column of an earlier tier.
        required: Arrows that the graph must have, as text such as "a -> b" or as pairs.
        forbidden: Arrows that it must not have. Forbid both directions to rule out an edge.
        alpha: The level of each of PC's tests, by default 0.01. Lower gives fewer edges.
        penalty: BOSS's multiple of the BIC penalty, by default 2 if linear and otherwise 1.
        resamples: Search again on this many random halves of the rows, for each edge's stability.
        missing: "drop" keeps complete rows only. By default a gap is an error.
        seed: Sets the resamples. The graph itself does not depend on it.
    """
    method = _checked_method(method, alpha, penalty)
    check_count("resamples", resamples, least=0, most=10_000)
    check_count("seed", seed, least=0)
    drop = missing is not None and bool(choose("missing", missing, ["drop"]))
    with serial_blas():
        sample, names, notes = read_sample(as_table(data), columns, drop)
        knowledge = Knowledge.of(names, tiers, required, forbidden)
        if resamples and len(sample) < 2 * FEWEST_ROWS:
            raise DataError(f"Resampling needs at least {2 * FEWEST_ROWS} rows. Leave it out.")
        sample, relations = _in_form(sample, names, form)
        method = method or ("boss" if sample.is_linear else "pc")
        level = alpha or _ALPHA
        price = penalty or (_PENALTY if sample.is_linear else _BLOCK_PENALTY)

        def search(rows: Sample, label: str | None = None) -> tuple[Outline, list[str]]:
            if method == "pc":
                arrows, remarks = pc(rows, knowledge, names, level, label)
            else:
                arrows, remarks = boss(rows, knowledge, price), []
            found = knowledge.equivalents(arrows)
            edges, loose = (
                dict.fromkeys((names[a], names[b]) for a, b in pairs)
                for pairs in (found.arrows(), found.undirected())
            )
            return Outline(dict.fromkeys(names), edges, undirected=loose), remarks

        def on_half(number: int) -> Outline:
            # Rows drawn twice, as in a bootstrap, would look like dependence.
            rows = generator(seed, "discovery", number).permutation(len(sample))
            return search(sample.take(rows[: len(sample) // 2]))[0]

        outline, remarks = search(sample, "Independence tests")
        repeats = parallel_map(on_half, range(resamples), "Resamples")
    how = f"PC at level {level:g}" if method == "pc" else f"BOSS with {price:g} times BIC's penalty"
    description = f"Found by {how} in {len(sample):,} rows, {relations}."
    return Discovery(outline, method, len(sample), description, [*notes, *remarks], repeats)


def _checked_method(method: str | None, alpha: Any, penalty: Any) -> str | None:
    if method is not None:
        choose("method", method, ["boss", "pc"])
    for name, value, most, owner in (("alpha", alpha, 1, "pc"), ("penalty", penalty, 1e6, "boss")):
        if value is None:
            continue
        if (
            isinstance(value, bool)
            or not isinstance(value, Real)
            or not 1e-300 < float(value) < most
        ):
            raise OptionError(f"{name} must lie between 0 and {most:,.0f}, not {value!r}.")
        if (method := method or owner) != owner:
            raise OptionError(f"{name}= is a setting of method={owner!r} only. Leave it out.")
    return method


def _in_form(sample: Sample, names: list[str], form: str | None) -> tuple[Sample, str]:
    """The sample as the search should see it, and words for what that assumes."""
    if form is None:
        if sample.looks_normal():
            return replace(sample, is_linear=True), "with linear relations, as the data look normal"
        if (ranked := sample.ranked()).looks_normal():
            return replace(ranked, is_linear=True), "on the ranks, which look jointly normal"
    elif choose("form", form, ["linear", "flexible"]) == "linear":
        pairs = zip(names, sample.variables, strict=True)
        if labels := [name for name, one in pairs if one.categorical and one.levels > 2]:
            raise OptionError(
                f"form='linear' cannot use the categories of {listing(labels)}. Leave it out."
            )
        return replace(sample, is_linear=True), "assuming linear relations"
    return sample, "allowing for curves and categories"
