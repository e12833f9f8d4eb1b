"""Times whyfor and its peers in one run, each job in a process of its own.

A job is a module-level function that sets up, and returns the function to time. Peers live in
their own environment, so a module imports its libraries inside its jobs.
"""

import json
import resource
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
_PEERS = ROOT / "benchmarks" / ".peers"
PEER_PYTHON = str(_PEERS / "bin" / "python")


@dataclass(frozen=True)
class Timing:
    seconds: float
    result: object
    megabytes: float = 0.0
    """The peak of the whole process."""


def install_peers(requirements):
    if requirements and not Path(PEER_PYTHON).exists():
        subprocess.run([sys.executable, "-m", "venv", _PEERS], check=True)
    if requirements:
        subprocess.run([PEER_PYTHON, "-m", "pip", "install", "-qq", *requirements], check=True)


def measure(job, *, peer=False, repeats=3, limit=None, **arguments):
    """The best of `repeats` runs, and the last result. Arguments and result pass as JSON.

    With `limit`, no run starts after a tenth of those seconds, and a job that overruns them all
    raises `subprocess.TimeoutExpired`.
    """
    request = json.dumps([job.__module__, job.__name__, repeats, limit, arguments])
    command = [PEER_PYTHON if peer else sys.executable, "-m", "benchmarks.harness", request]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=limit)
    if finished.returncode:
        raise RuntimeError(f"{job.__name__} failed:\n{finished.stderr[-3000:]}")
    return Timing(*json.loads(finished.stdout.splitlines()[-1]))


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |")
    sys.stdout.flush()


def speed_header():
    header("Job", "whyfor, s", "Peer", "Peer, s", "Ratio")


def speed_row(title, ours, peer_name, peer):
    row(title, ours.seconds, peer_name, peer.seconds, f"{peer.seconds / ours.seconds:,.1f}")


def coverage_cells(hits, runs, level=0.95):
    """The share of intervals that covered, and whether it is 93% to 97% within sampling error."""
    from scipy.stats import binom

    low, high = level - 0.02, level + 0.02
    within = low <= hits / runs <= high
    plausible = binom.cdf(hits, runs, low) > 0.025 and binom.sf(hits - 1, runs, high) > 0.025
    return f"{hits / runs:.1%}", runs, "yes" if within else "within error" if plausible else "no"


def _work(module, name, repeats, limit, arguments):
    warnings.simplefilter("ignore")
    timed, seconds = getattr(import_module(module), name)(**arguments), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = timed()
        seconds.append(time.perf_counter() - start)
        if limit and sum(seconds) > limit / 10:
            break
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("\n" + json.dumps([min(seconds), result, peak], default=lambda value: value.tolist()))


if __name__ == "__main__":
    _work(*json.loads(sys.argv[1]))
