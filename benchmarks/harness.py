"""Time compreg beside its peers. A suite is a module whose `cases()` yields `Case`s."""

import os
import shutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

BUDGET_SECONDS = 1.5


@dataclass
class R:
    """An R expression, timed inside R on `frame`, which it knows as `d`."""

    setup: str
    call: str
    frame: pd.DataFrame
    rscript: str | None = None


@dataclass
class Case:
    """One row of the table.

    `memory` also records compreg's peak allocation. A peer that loops may do a part of
    the work, which `peer_times` scales up.
    """

    work: str
    ours: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], object] | R | None = None
    target: str = ""
    memory: bool = False
    peer_times: int = 1


def best_time(call):
    """The least wall time of as many calls as fit in the budget, and at least two."""
    times = []
    while len(times) < 2 or sum(times) < BUDGET_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if times[0] > 3 * BUDGET_SECONDS:
            break
    return min(times)


def best_time_in_r(job):
    """As `best_time`, leaving out R's start and its reading of the data."""
    rscript = job.rscript or os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        job.frame.to_csv(path, index=False)
        script = f"""
            d <- read.csv("{path.as_posix()}", stringsAsFactors = TRUE)
            suppressMessages({{ {job.setup} }})
            times <- c()
            while (length(times) < 2 || sum(times) < {BUDGET_SECONDS}) {{
                start <- Sys.time()
                suppressWarnings({{ {job.call} }})
                times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
                if (times[1] > {3 * BUDGET_SECONDS}) break
            }}
            cat("\\n", min(times))
        """
        Path(folder, "job.R").write_text(script)
        output = subprocess.check_output([rscript, Path(folder, "job.R")], text=True)
    return float(output.split()[-1])


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def seconds(value):
    for unit, size in [("s", 1), ("ms", 1e-3)]:
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e6:.3g} µs"


def measure(case):
    """Time one case, and return its row of a Markdown table."""
    warnings.simplefilter("ignore", UserWarning)
    ours, peer = best_time(case.ours), None
    if isinstance(case.peer, R):
        peer = best_time_in_r(case.peer)
    elif case.peer:
        with warnings.catch_warnings(action="ignore"):
            peer = best_time(case.peer) * case.peer_times
    cells = [
        case.work,
        seconds(ours),
        f"{peak_bytes(case.ours) / 1e6:,.0f} MB" if case.memory else "",
        f"{case.peer_name} {seconds(peer)}" if peer else "",
        f"{peer / ours:,.{1 + (peer < ours)}f}x" if peer else "",
        case.target,
    ]
    return f"| {' | '.join(cells)} |"
