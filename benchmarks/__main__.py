"""Time Separatrix against the fastest peer at the same accuracy, and record the results."""

import argparse
import os
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import contest, results, timing
from benchmarks.data import MissingDataError
from benchmarks.workload import Workload
from benchmarks.workloads import discover


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="FOLDER", help="real data; without it, only simulated sets")
    add("--only", default="", metavar="PATTERN", help="a regular expression for 'family: name'")
    add("--list", action="store_true", help="name the workloads and run nothing")
    add("--new", action="store_true", help="skip workloads that already have a result")
    add("--search", action="store_true", help="try every set-up of every peer again")
    add("--references", action="store_true", help="time LIBSVM where it has no time yet")
    add("--patience", type=float, default=20, metavar="SECONDS", help="least wait for a peer")
    add("--results", type=Path, default=results.RESULTS, metavar="FILE")
    add("--verbose", action="store_true", help="print what became of every peer set-up")
    return parser.parse_args()


def outcome(record: results.Record) -> str:
    ours, peer = record["ours"], record["peer"]
    text = f"{ours['seconds']:.3g} s, error {ours['error']:.0e}, {ours['megabytes'] or 0:.0f} MB; "
    if peer:
        tol = "" if peer["tol"] is None else f", tol {peer['tol']:g}"
        text += f"{peer['setup']}{tol}: {peer['seconds']:.3g} s; {record['ratio']:.2f}x"
    else:
        text += "no peer reached the accuracy" if record["tried"] else "no peers"
    return text + " FAILED" * record["failed"]


def run(workload: Workload, options: argparse.Namespace) -> bool:
    """Time one workload, record it and say how it went. Return whether it failed."""
    earlier = results.read(options.results).get(workload.key, {})
    if options.new and earlier:
        return False
    if options.search and earlier:
        earlier |= {"peer": None, "runner_up": None, "tried": {}}
    print(workload.key, end=" ... ", flush=True)
    start = time.perf_counter()
    try:
        data = timing.load(workload, options.data)
        record = contest.hold(workload, data, earlier, options.patience, options.references)
    except MissingDataError as missing:
        print(f"skipped: {missing}")
        return False
    except Exception as failure:
        print(f"FAILED: {failure!r}")
        return True
    results.merge(options.results, workload.key, record)
    print(f"{outcome(record)} [took {time.perf_counter() - start:.1f} s]", flush=True)
    for setup, fate in record["tried"].items():
        if options.verbose or not record["peer"] or fate.startswith("failed"):
            print(f"    {setup}: {fate}", flush=True)
    return record["failed"]


def main() -> int:
    options = parse()
    chosen = [each for each in discover() if re.search(options.only, each.key, re.IGNORECASE)]
    if not chosen:
        sys.exit(f"No workload matches {options.only!r}. See --list.")
    if options.list:
        print(*(workload.key for workload in chosen), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Every job and command puts its files here, so none is left however the run ends.
    with tempfile.TemporaryDirectory(prefix="separatrix-benchmark-") as scratch:
        tempfile.tempdir = os.environ["TMPDIR"] = scratch
        failures = [workload.key for workload in chosen if run(workload, options)]
    for key in failures:
        print(f"Failed: {key}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
