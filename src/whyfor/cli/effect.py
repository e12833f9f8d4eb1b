"""whyfor effect"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from whyfor.cli.inputs import FileOptions, Names, load_graph
from whyfor.cli.output import show


def effect(
    data: Path,
    /,
    *,
    graph: str,
    treatment: Names,
    outcome: str,
    effect: str = "total",
    strategy: str | None = None,
    method: str | None = None,
    among: str | None = None,
    contrast: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    scale: str = "difference",
    by: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    missing: str | None = None,
    extrapolate: bool = False,
    folds: str = "5",
    checks: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    simulations: int | None = None,
    seed: int = 0,
    json: bool = False,
    file: FileOptions | None = None,
) -> None:
    """Identify, estimate and check an effect.

    Args:
        data: A CSV, Parquet or Excel file.
        graph: A graph file, or text such as "age -> {signup spend}; signup -> spend".
        treatment: One column or several.
        outcome: The column whose change is asked about.
        effect: Which effect.
        strategy: Use this identification strategy only.
        method: The estimator, such as aipw (the default), regression, weighting or dml.
        among: all, treated, untreated or overlap.
        contrast: FROM TO. With several treatments, all the FROM values and then all the TO values.
        scale: difference, ratio or odds_ratio.
        by: Also give the effect in each group of this column.
        weights: A column of sampling weights.
        cluster: A column that groups rows which are not independent.
        missing: drop keeps complete rows only; indicator marks gaps in covariates.
        extrapolate: Go ahead on the outcome model where the data lack overlap.
        folds: How many folds to cross-fit on, or a column that assigns them.
        checks: The checks to run, or none.
        simulations: Replicates for each check that re-estimates.
        seed: Sets the folds and the simulations.
        json: Print JSON, and nothing else.
    """
    from whyfor.analysis import analyze
    from whyfor.errors import OptionError

    model, count = load_graph(graph), len(treatment)
    named = [*model.observed, *treatment, outcome, *filter(None, (by, weights, cluster, folds))]
    if contrast is not None and len(contrast) == 1:
        contrast = contrast[0].split(",")
    if contrast is not None and len(contrast) != 2 * count:
        raise OptionError(f"--contrast takes {2 * count} values: from, and then to.")
    if checks is not None:
        checks = [name for names in checks for name in names.split(",") if name != "none"]
    analysis = analyze(
        (file or FileOptions()).read(data, named),
        model,
        treatment,
        outcome,
        effect=effect,
        strategy=strategy,
        method=method,
        among=among,
        contrast=contrast and (contrast[:count], contrast[count:]),
        scale=scale,
        by=by,
        weights=weights,
        cluster=cluster,
        missing=missing,
        extrapolate=extrapolate,
        folds=int(folds) if folds.isdecimal() else folds,
        checks=checks,
        simulations=simulations,
        seed=seed,
    )
    show(analysis, json)
