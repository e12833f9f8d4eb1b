"""whyfor why"""

from pathlib import Path
from typing import Any, Literal

from whyfor.cli.case_table import serialised
from whyfor.cli.inputs import FileOptions, Several, load_graph
from whyfor.cli.output import show
from whyfor.cli.scale import opened
from whyfor.errors import OptionError
from whyfor.files import output_path, write_whole


def why(
    data: Path,
    /,
    *,
    outcome: str,
    graph: str | None = None,
    order: Several = None,
    size: int = 1,
    causes: Several = None,
    min_gain: float = 0.0,
    by: str | None = None,
    case: int | None = None,
    rows: Path | None = None,
    after: Path | None = None,
    out: Path | None = None,
    chart: Path | None = None,
    report: Path | None = None,
    threshold: Several = None,
    mechanism: Several = None,
    monotone: Literal["test", "assume", "no"] = "test",
    weights: str | None = None,
    counts: str | None = None,
    missing: str | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    json: bool = False,
    file: FileOptions | None = None,
) -> None:
    """Say which causes made each case turn out as it did.

    For an outcome that is a number, say what drives its variance, why it is extreme in some rows
    (--case, --rows), or why its mean moved (--after).

    Args:
        data: A CSV, Parquet or Excel file.
        outcome: The column to explain: yes or no, or a number.
        graph: A graph file, or text such as "ad -> visit -> bought; email -> bought".
        order: In place of a graph, the columns from first cause to last effect.
        size: The most causes in a set.
        causes: Choose among these only, such as those that you can act on.
        min_gain: Prefer a larger set only if it adds more than this, such as 0.02.
        by: Sum up each group of this column.
        case: Explain only this row. The first below the header is 1.
        rows: Explain the value in each row of this other file.
        after: Explain the move in the mean from the data to this later file.
        out: Write each row with its causes to this .csv or .parquet file.
        chart: Draw the result to this .svg or .png file.
        report: Write the result and its charts to this HTML file.
        threshold: Splits numeric columns: median, a number, or COLUMN=VALUE for each.
        mechanism: COLUMN=KIND for each, such as latency=linear, in place of the choice by fit.
        monotone: test gives only bounds where the data refute monotonicity; assume always gives
            values; no never does.
        weights: A column of sampling weights.
        counts: A column that says how many cases each row stands for.
        missing: drop fits on complete rows only.
        scheduler: A Dask scheduler's address, or local, to sum up yes-or-no cases in partitions.
        seed: Sets the draws behind the intervals.
        json: Print JSON, and nothing else.
    """
    from whyfor import attribution
    from whyfor.scm import SCM
    from whyfor.table.parquet import is_parquet

    if (graph is None) == (order is None):
        raise OptionError("Give either --graph or --order.")
    if case is not None and (by is not None or out is not None):
        raise OptionError("--by and --out are for all rows, so they do not go with --case.")
    if out is not None and out.suffix.lower() not in (".csv", ".parquet"):
        raise OptionError(f"--out writes .csv or .parquet, so {out} will not do.")
    if sum(option is not None for option in (case, rows, after)) > 1:
        raise OptionError("Give only one of --case, --rows and --after.")
    inputs = [data, graph or data, rows or data, after or data]
    if out is not None:
        output_path(out, inputs)
    if chart is not None or report is not None:
        from whyfor import report as drawing
        from whyfor.report.chart import chart_format
    if chart is not None:
        chart_format(chart)
        output_path(chart, inputs)
    if report is not None:
        drawing.check_destination(report, inputs)
    structure: Any = order if graph is None else load_graph(graph)
    named = [*(order or structure.observed), outcome, *filter(None, (by, weights, counts))]
    fit: Any = {"weights": weights, "counts": counts, "missing": missing, "seed": seed}
    fit |= {"threshold": _thresholds(threshold), "mechanisms": _mechanisms(mechanism)}
    with opened(data, named, file := file or FileOptions(), scheduler) as (frame, client):
        if client is not None and (
            not is_parquet(data.expanduser()) or any((case is not None, rows, after, out))
        ):
            raise OptionError(
                "On Dask, why sums up the yes-or-no cases of a Parquet file or folder. Other "
                "files, --case, --rows, --after and --out need the rows in memory."
            )
        if case is not None and not 1 <= case <= len(frame):
            raise OptionError(f"--case must be a row from 1 to {len(frame):,}, not {case}.")
        cases = None if case is None else frame.slice(case - 1, 1)
        found: Any
        if rows or after or (client is None and _is_number(frame, outcome, fit["threshold"])):
            from whyfor.cli.root_causes import RootCauses

            if (size, causes, min_gain, monotone) != (1, None, 0.0, "test"):
                raise OptionError(
                    "--size, --causes, --min-gain and --monotone are for the causes of yes-or-no "
                    "cases. Leave them out, or split the outcome with --threshold."
                )
            if (by is not None and after is None) or (out is not None and rows is None):
                raise OptionError("For a number, --by goes with --after, and --out with --rows.")
            if case is not None:
                # An extreme row would bend the fit toward itself.
                frame = frame.slice(0, case - 1).vstack(frame.slice(case))
            cases = cases if rows is None else file.read(rows, named)
            later = None if after is None else file.read(after, named)
            model = SCM.fit(structure, frame, **fit)
            found = RootCauses.of(model, outcome, cases, later, by, missing)
            if chart is not None:
                picture = next(iter(drawing.figures(found.drawn).values()))
                drawing.Chart(picture.figure).save(chart, inputs)
            explained = None if out is None else (cases, found.found.frame.rename("part_{}".format))
        else:
            model = SCM.fit(structure, frame, **fit)
            options: Any = {"size": size, "causes": causes, "min_gain": min_gain}
            options["monotone"] = False if monotone == "no" else monotone
            if case is None:
                found = attribution.explain(model, outcome, frame, by=by, **options)
            else:
                found = attribution.explain_case(model, outcome, cases, **options)
            if chart is not None:
                draw: Any = drawing.population_chart if case is None else drawing.case_chart
                draw(found).save(chart, inputs)
            explained = None if out is None else (frame, found.frame)
        if report is not None:
            drawing.save(report, found, model.graph, inputs=inputs)
        if out is not None and explained is not None:
            write_whole(out, serialised(*explained, out.suffix.lower()), inputs)
        show(found, json)


def _is_number(frame: Any, outcome: str, threshold: Any) -> bool:
    """Whether the outcome holds more than two numbers, and no threshold splits it."""
    from whyfor.scm.variables import Extent
    from whyfor.table import as_table, match_names

    table, split = as_table(frame), threshold if isinstance(threshold, dict) else ()
    name = match_names([outcome], table.names).get(outcome, outcome)
    column = table.column(name)
    is_split = name in match_names(split, table.names).values() if split else threshold is not None
    if is_split or column.kind == "category" or column.missing.all():
        return False
    known = column.values[~column.missing]
    return Extent.of(known, 0 * known).is_graded


def _mechanisms(words: list[str] | None) -> dict[str, str] | None:
    if words is not None and not all("=" in word for word in words):
        raise OptionError("--mechanism takes COLUMN=KIND for each column, such as sales=count.")
    return None if words is None else dict(word.rpartition("=")[::2] for word in words)


def _thresholds(words: list[str] | None) -> Any:
    def cut(text: str) -> float | str:
        try:
            return float(text)
        except ValueError:
            return text

    if words is None:
        return None
    if all("=" in word for word in words):
        return {word.rpartition("=")[0]: cut(word.rpartition("=")[2]) for word in words}
    if len(words) > 1:
        raise OptionError("--threshold takes one value for all columns, or COLUMN=VALUE for each.")
    return cut(words[0])
