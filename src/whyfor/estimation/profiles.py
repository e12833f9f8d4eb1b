"""Adjusting for a category with hundreds of levels or more, by a few numbers that describe each.

A level's profile holds its fixed effects on the treatments, any instruments and mediators, and the
outcome, and its share of each treatment. Rows of one level are exchangeable, so given the profile
the level says no more about who was treated (Mundlak 1978; Arkhangelsky and Imbens 2024). Least
squares on profiles gives the same slopes as least squares on indicators.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyfor.estimation.design import Design
from whyfor.estimation.layout import varies_within
from whyfor.estimation.roles import as_covariates
from whyfor.learners import Covariates
from whyfor.partitions import each, every_row
from whyfor.stats.blocks import Blocks, side_by_side
from whyfor.stats.levels import LevelFit
from whyfor.table import Column, Encoder
from whyfor.table.column import level_codes
from whyfor.table.encoding import refuse_identifier

_FEW_LEVELS = 100
_AFFORDABLE = 500_000_000
_BEYOND_CHANCE = 0.01
_MOST_SHARES = 10
_NEVER = 1e-7


def has_many_levels(column: Column) -> bool:
    """Whether indicators would be slow. Their cost is the rows times the levels squared."""
    levels = len(column.levels)
    return levels > _FEW_LEVELS and len(column.values) * levels**2 > _AFFORDABLE


def adjusted_for(design: Design, columns: Sequence[Column], rows: np.ndarray | slice) -> Design:
    """The design with these `rows` of the columns, or a slice of all, as its covariates."""
    plain = [column for column in columns if not has_many_levels(column)]
    encoder = Encoder.fit(plain)
    matrix = encoder.encode(plain, every_row(design.outcome) if isinstance(rows, slice) else rows)
    covariates = Covariates.of(matrix, encoder.labels, encoder.sources)
    design = replace(design, covariates=covariates, encoder=encoder, absorbed=(1.0, 1.0))
    many = [replace(c, values=c.values[rows]) for c in columns if has_many_levels(c)]
    return _with_profiles(design, many) if many else design


def _with_profiles(design: Design, categories: Sequence[Column]) -> Design:
    sizes = [column.level_counts() for column in categories]
    for column, counts in zip(categories, sizes, strict=True):
        refuse_identifier(column, counts[:-1].sum())
    codes = [level_codes(column.values, len(column.levels)) for column in categories]
    causes, width, outcome = _causes(design), design.covariates.width, design.outcome_column.name
    ends = causes.plus(Covariates.of(np.nan_to_num(design.outcome)[:, None], [outcome]))
    columns = Blocks.of(
        lambda rows, *both: side_by_side(*(one.standardised(rows) for one in both)),
        design.covariates,
        ends,
    )
    fit = seen = LevelFit.of(columns, codes, list(map(len, sizes)), design.weights)
    if not design.is_complete:
        seen = LevelFit.of(columns, codes, list(map(len, sizes)), design.weights * design.observed)
    effects, squares = (part[..., :-1] for part in fit.effects(width))
    # Net of its causes, so that no model takes their effect for the level's.
    on_outcome = seen.effects(width + causes.width)[0][:, 0] * ends.scale[-1]
    shares = fit.means[:, width:-1] * causes.scale + causes.centre
    freedom = max(len(design) - int(np.count_nonzero(fit.mass)) - width, 1)

    edges = np.cumsum([0, *map(len, sizes)])
    for k, (column, counts) in enumerate(zip(categories, sizes, strict=True)):
        own = slice(edges[k], edges[k + 1])
        profile = {f"the typical {outcome}": on_outcome[own]}
        # If levels differ in treatment by chance alone, one with no treated row is no lack of
        # overlap, and its share would only pass for that.
        is_even = not design.roles and design.is_complete
        is_even = is_even and _are_even(effects[own], fit.mass[own], squares / freedom, freedom)
        if not is_even:
            profile |= _of_causes(causes, effects[own], shares[own])
        labels = [f"{label} in its {column.name}" for label in profile]
        encoder = Encoder.profiled(column, labels, side_by_side(*profile.values()))
        matrix = encoder.encode([column], every_row(column.values))
        spare = counts[counts > 0] - 1
        lost = spare.sum() / np.sum(spare**2 / (spare + 1))
        # A cluster that holds whole levels sums their residuals anyway.
        is_nested = design.clusters is not None and not varies_within(design.clusters, codes[k])
        of_residuals, of_treatment = design.absorbed
        design = replace(
            design,
            covariates=design.covariates.plus(Covariates.of(matrix, labels, encoder.sources)),
            encoder=design.encoder + encoder,
            absorbed=(of_residuals * lost ** (not is_nested), of_treatment * lost**is_even),
        )
    return design


def _causes(design: Design) -> Covariates:
    """The treatments, the columns of the estimand's roles, and whether the outcome is recorded."""
    treatment, names = design.treatment, []
    for column in treatment.columns:
        levels = column.levels[len(column.levels) == 2 :]
        names += [f"{column.name}={level}" for level in levels] or [column.name]
    causes = Covariates.of(each(lambda one: one.features(one.values), treatment), names)
    if roles := [column for some in design.roles.values() for column in some]:
        causes = causes.plus(as_covariates(roles, len(design)))
    if not design.is_complete:
        causes = causes.plus(Covariates.of(1.0 * design.observed[:, None], ["a recorded outcome"]))
    return causes


def _are_even(effects: np.ndarray, mass: np.ndarray, noise: np.ndarray, freedom: int) -> bool:
    """Whether an F test finds that no column's effects differ between the levels."""
    from scipy.special import fdtrc

    levels = np.count_nonzero(mass) - 1
    spread = mass @ (effects - mass @ effects / mass.sum()) ** 2 / levels
    return bool(fdtrc(levels, freedom, spread / np.maximum(noise, 1e-12)).min() > _BEYOND_CHANCE)


def _of_causes(
    causes: Covariates, effects: np.ndarray, shares: np.ndarray
) -> dict[str, np.ndarray]:
    profile = {}
    for name, effect, share in zip(causes.labels, effects.T, shares.T.round(12), strict=True):
        profile[f"the typical {name}"] = effect
        if causes.width <= _MOST_SHARES and share.min() >= 0 and share.max() <= 1:
            profile[f"the share of {name}"] = share
            profile[f"the log odds of {name}"] = np.log((share + _NEVER) / (1 - share + _NEVER))
    return profile
