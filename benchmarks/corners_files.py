"""Reading files and graphs, saving reports, and starting each command."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.corners import Case, table

PEERS = ["dowhy==0.14", "fastexcel", "openpyxl", "polars", "pydot", "xlsxwriter"]
_FOLDER = tempfile.TemporaryDirectory()


def _file(kind, **shape):
    import numpy as np
    import polars as pl

    data, path = table(**shape).round(5), Path(_FOLDER.name, f"data.{kind.split()[-1]}")
    frame = pl.DataFrame(
        {name: data[name].to_numpy(str if name == "store" else None) for name in data}
    )
    frame = frame.with_columns(day=np.datetime64("2021-01-01") + np.arange(len(data)) % 900)
    if kind == "xlsx":
        frame.write_excel(path)
        return path
    is_german = kind.startswith("German")
    style = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%Y"}
    content = frame.write_csv(**style if is_german else {}).encode()
    path.write_bytes(gzip.compress(content, 1) if kind.endswith("gz") else content)
    return path


def our_read(kind, **shape):
    import whyfor as wf

    path = _file(kind, **shape)
    return lambda: len(wf.read(path))


def pandas_read(kind, **shape):
    import pandas as pd

    path = _file(kind, **shape)
    if kind == "xlsx":
        return lambda: len(pd.read_excel(path))
    style = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"} if "German" in kind else {}
    return lambda: len(pd.read_csv(path, parse_dates=["day"], **style))


def polars_read(kind, **shape):
    import polars as pl

    path = _file(kind, **shape)
    if kind == "xlsx":
        return lambda: len(pl.read_excel(path))
    style = {"separator": ";", "decimal_comma": True} if "German" in kind else {}
    return lambda: len(pl.read_csv(path, try_parse_dates=True, **style))


def _graph_text(kind, rows):
    """A tenth as many edges as rows, three to a node."""
    import networkx as nx

    edges = [(f"n{k // 3}", f"n{k // 3 + 1 + k % 3 * 7}") for k in range(rows // 10)]
    if kind == "GML":
        return "\n".join(nx.generate_gml(nx.DiGraph(edges)))
    return "digraph {" + "\n".join(f"{a} -> {b};" for a, b in edges) + "}"


def our_graph(kind, rows, **_):
    import whyfor as wf

    text = _graph_text(kind, rows)
    return lambda: len(wf.Graph(text).edges)


def dowhy_graph(kind, rows, **_):
    from dowhy.graph import build_graph_from_str

    text = _graph_text(kind, rows)
    return lambda: len(build_graph_from_str(text).edges)


def our_report(**shape):
    import whyfor as wf

    data = table(**shape)
    edges = [("t", "y"), *((name, end) for name in data.columns[:-2] for end in "ty")]
    analysis = wf.analyze(data, edges, "t", "y", method="regression")
    return lambda: analysis.save(Path(_FOLDER.name, "report.html"))


def our_drawing(rows, **_):
    import whyfor as wf

    graph = wf.Graph(_graph_text("DOT", rows))
    return lambda: wf.report.save(Path(_FOLDER.name, "report.html"), graph)


_GRAPH = "--graph {x0 x1 x2 x3}->{t y};t->y"
_PANEL = "DATA --outcome y --unit unit --time time --treatment on"
_COMMANDS = {
    "--help": "",
    "demo": "",
    "identify": "GRAPH --treatment t --outcome y",
    "effect": "DATA GRAPH --treatment t --outcome y",
    "why": "DATA GRAPH --outcome y",
    "did": _PANEL,
    "synth": _PANEL,
    "rd": "DATA --outcome y --score x0 --cutoff 0",
    "discover": "DATA --columns x0 x1 x2 x3 t y",
}


def _process(*arguments):
    return lambda: (
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True).returncode
    )


def our_command(command, **shape):
    data, path = table(**shape), Path(_FOLDER.name, "data.csv")
    data["unit"], data["time"] = divmod(data.index, 20)
    data.assign(on=(data.unit < 1) & (data.time > 14)).to_csv(path, index=False)
    known = {"DATA": [str(path)], "GRAPH": _GRAPH.split(" ", 1)}
    words = [part for word in _COMMANDS[command].split() for part in known.get(word, [word])]
    return _process("-m", "whyfor", command, *words)


def dowhy_import(command, **_):
    return _process("-c", "import dowhy")


_SIZES = ("small", "tenth", "large")
_READERS = {"pandas": pandas_read, "Polars": polars_read}
CASES = [
    Case("`read`, CSV", our_read, _READERS, options={"kind": "csv"}),
    *(
        Case(f"`read`, {title}", our_read, _READERS, shapes, {"kind": kind})
        for title, kind, shapes in (
            ("semicolons and decimal commas", "German csv", (*_SIZES, "wide")),
            ("gzip", "csv.gz", (*_SIZES, "wide")),
            ("xlsx", "xlsx", ("small", "tenth")),
        )
    ),
    *(
        Case(
            f"`Graph`, {kind}, an edge for 10 rows",
            our_graph,
            {"DoWhy": dowhy_graph},
            _SIZES,
            {"kind": kind},
        )
        for kind in ("DOT", "GML")
    ),
    Case("`analysis.save`", our_report),
    Case("`report.save` of a graph, an edge for 10 rows", our_drawing, {}, _SIZES),
    *(
        Case(
            f"`whyfor {name}`, the whole process",
            our_command,
            {"`import dowhy`": dowhy_import},
            ("small",),
            {"command": name},
        )
        for name in _COMMANDS
    ),
]
