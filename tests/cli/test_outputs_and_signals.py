"""What every command promises about the files that it writes, users' text and Ctrl-C."""

import csv
import os
import re
import signal
import subprocess
import sys
import time
from xml.dom.minidom import parseString

import numpy as np
import polars as pl
import pytest

import whyfor as wf
from whyfor.cli import main
from whyfor.files import write_whole

ODD = "=$\\x<i>[red]$\x1b[2J\u202e&"


@pytest.fixture
def data(tmp_path):
    random = np.random.default_rng(0)
    cause = random.random(200) < 0.5
    columns = {ODD: cause, "y": random.random(200) < 0.2 + 0.6 * cause, "note": ODD}
    pl.DataFrame(columns).write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def why(data, *options):
    graph = str(wf.Graph([(ODD, "y")]))
    main(["why", str(data), "--graph", graph, "--outcome", "y", *map(str, options)])


def test_users_text_stays_text(data, capsys):
    page, out = data.with_name("page.html"), data.with_name("out.csv")
    why(data, "--report", page, "--out", out)
    shown, html = capsys.readouterr().out, page.read_text("utf-8")
    assert "[red]$\\x1b[2J\\u202e" in shown
    assert not re.search("[\x1b\u202e]", shown + html)
    assert "<i>" not in html
    pictures = [parseString(svg) for svg in re.findall("<svg.*?</svg>", html, re.DOTALL)]
    texts = [
        t.firstChild.data for p in pictures for t in p.getElementsByTagName("text") if t.firstChild
    ]
    assert any(text.startswith("=$\\x<i>[red]$") for text in texts)
    cells = {cell for row in csv.reader(out.read_text("utf-8").splitlines()) for cell in row}
    assert f"'{ODD}" in cells
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize("link", [os.link, os.symlink, None])
def test_an_input_is_never_overwritten(data, capsys, link):
    before, other = data.read_bytes(), data.parent / ".." / data.parent.name / data.name
    if link:
        link(data, other := data.with_name("other.csv"))
    with pytest.raises(SystemExit):
        why(data, "--out", other)
    assert "is an input" in capsys.readouterr().err
    assert data.read_bytes() == before


def test_nothing_is_written_into_a_folder_of_data(tmp_path):
    with pytest.raises(wf.OptionError, match="inside an input"):
        write_whole(tmp_path / "out.parquet", b"", [tmp_path])


@pytest.mark.parametrize("failure", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_write_that_fails_leaves_the_old_file_alone(tmp_path, monkeypatch, failure):
    def half(path, content):
        path.write_text("ha")
        raise failure

    (target := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(type(target), "write_bytes", half)
    with pytest.raises((wf.OptionError, KeyboardInterrupt)):
        write_whole(target, "half")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_what_was_left_out_is_told_beside_the_answer(data, capsys):
    data.write_text(data.read_text("utf-8") + "\nSource: our tills\n", "utf-8")
    why(data, "--json")
    printed = capsys.readouterr()
    assert printed.out.startswith("{")
    assert "left out notes under the table: 'Source: our tills'. --footer=0 keeps" in printed.err


STUCK = """
import hashlib, whyfor.cli as cli
cli._run = lambda _: (print(flush=True), hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9))
cli.main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_compiled_code_quietly():
    with subprocess.Popen(
        [sys.executable, "-c", STUCK],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == (b"", b"")
            assert process.returncode == 130
        finally:
            process.kill()


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = ["identify", "--graph", "a->b", "--treatment", "a", "--outcome", "b"]
    done = subprocess.run(
        [sys.executable, "-m", "whyfor", *command], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
