"""Write docs/benchmarks.md and its figures from the results file."""

import argparse
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from benchmarks import results
from benchmarks.workloads import discover

Record = dict[str, Any]

METHOD = """\
## Method

- Separatrix runs at its default settings on float64 input.
- Each peer gets its best set-up among those that the workload lists: solver, float32 or float64,
  dense or sparse storage, number of threads, and the loosest tolerance that reaches the accuracy.
  Converting the data for a peer is not timed. A set-up is stopped once it is slower than the best
  peer so far, and a peer's later set-ups start from the tolerance that its first one needed.
- For a fit, the error is the objective, recomputed in float64 by the benchmark, relative to the
  best value that any run has found. For SVM scores it is the largest difference from a float64
  evaluation. Other jobs must agree with the peer's answer. A workload fails if we miss the limit.
- Each contender runs alone in its own process, after a warm-up on a slice of the data, so imports
  and compilation are not counted. Jobs under 0.6 s are repeated and their best time counts.
- Memory is the peak of resident memory that the job adds to its process.
- Ratios are steadier than seconds, and both change with the processor and the number of cores.

## Running it

```sh
pip install -e ".[bench]"
python -m benchmarks --data FOLDER    # without --data, only the simulated workloads
python -m benchmarks.report           # this page, its figure and the README's
```

| Option | Effect |
|---|---|
| `--only PATTERN`, `--list` | Choose workloads by a regular expression; name them |
| `--search` | Search the peers' set-ups again. Otherwise only the recorded winner is timed |
| `--new` | Run only the workloads that have no result yet |
| `--references` | Also time slow peers that are well known, such as LIBSVM |
| `--patience SECONDS` | Wait this long for a peer (20), or ten times our time if that is more |

The benchmark needs Linux or macOS. The real data sets are public and are not distributed here.
The folder holds one `NAME.npz` for each, with `X` and `y`, or with `y` and a CSR matrix's `data`,
`indices`, `indptr` and `shape`. `benchmarks/workloads/` gives each workload's settings,
`benchmarks/workload.py` shows how to add one, and `benchmarks/results.json` records every set-up
that was tried.
"""


def counted(records: list[Record]) -> list[Record]:
    return [each for each in records if each["rivals"] and each["ratio"] and not each["failed"]]


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def verdict(record: Record) -> str:
    if record["failed"]:
        return "**failed: not accurate**"
    if not record["ratio"]:
        return "no ratio"
    if not record["rivals"]:
        return f"takes {times(1 / record['ratio'])} as long"
    text = times(record["ratio"]) if record["ratio"] >= 1 else f"**{times(record['ratio'])}, lost**"
    return text + "".join(f" ({name}: {times(r)})" for name, r in record["references"].items())


def row(record: Record) -> list[str]:
    ours, peer = record["ours"], record["peer"]
    memory = [side and side["megabytes"] for side in (ours, peer)]
    return [
        record["name"],
        " x ".join(f"{size:,}" for size in record["shape"] or ()),
        duration(ours["seconds"]),
        duration(peer["seconds"]) if peer else "",
        verdict(record),
        peer["setup"] + ("" if peer["tol"] is None else f", tol {peer['tol']:g}")
        if peer
        else f"none was accurate within {record['patience']:.0f} s" * bool(record["tried"]),
        f"{ours['error']:.0e} / {record['within']:.0e}".replace("0e+00", "0"),
        " / ".join("–" if size is None else f"{size:,.0f}" for size in memory),
    ]


def table(header: str, rows: list[list[str]]) -> str:
    names = header.split("|")
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [names, ["---"] * len(names), *rows])


def page(families: dict[str, list[Record]]) -> str:
    records = [record for family in families.values() for record in family]
    overview = [
        [name, str(len(ratios)), *(times(f(ratios)) for f in (geometric_mean, min, max))]
        for name, family in families.items()
        if (ratios := [record["ratio"] for record in counted(family)])
    ]
    behind = [
        f"- {record['family']}, {record['name']}: {verdict(record)}"
        for record in records
        if record["failed"] or (counted([record]) and record["ratio"] < 1)
    ]
    parts = [
        "<!-- Written by `python -m benchmarks.report`. -->\n# Benchmarks",
        "Each ratio is the fastest peer's time over ours, at the same accuracy, in the same run.\n"
        "The means leave out workloads that failed, and those that no peer finished accurately.",
        table("Family|Workloads|Geometric mean|Least|Most", overview),
        *(["Where Separatrix is behind:", "\n".join(behind)] if behind else []),
        "![Speed relative to the fastest peer, for each workload](images/speed.svg)",
    ]
    header = "Workload|Data|Ours|Peer|Ratio|Fastest peer|Our error / limit|MB, ours / peer"
    for name, family in families.items():
        parts += [f"## {name}", table(header, [row(record) for record in family])]
    machines = sorted({f"- {record['hardware']}. {record['versions']}." for record in records})
    return "\n\n".join([*parts, "## Hardware and versions", "\n".join(machines), METHOD])


def figure(families: dict[str, list[Record]]) -> Figure:
    shown = {name: counted(family) for name, family in families.items() if counted(family)}
    lines = sum(len(family) + 1 for family in shown.values())
    drawing = Figure(figsize=(8, 0.9 + 0.21 * lines), layout="constrained")
    axes = drawing.subplots()
    labels: list[str] = []
    for name, family in shown.items():
        labels.append(name)
        for record in family:
            ratio, line = record["ratio"], len(labels)
            axes.barh(line, ratio - 1, left=1, color="#0072b2" if ratio >= 1 else "#d55e00")
            axes.text(max(ratio, 1) * 1.04, line, times(ratio), va="center", fontsize=8)
            labels.append(record["name"])
    axes.set_yticks(range(lines), labels, fontsize=8)
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if label.get_text() in shown else "normal")
    finish(axes, [record["ratio"] for family in shown.values() for record in family], lines)
    return drawing


def headline(families: dict[str, list[Record]]) -> Figure:
    """Each family's geometric mean as a bar, and its workloads as dots."""
    ratios = {
        name: [each["ratio"] for each in counted(family)] for name, family in families.items()
    }
    ratios = {name: values for name, values in ratios.items() if values}
    drawing = Figure(figsize=(7, 1.2 + 0.24 * len(ratios)), layout="constrained")
    axes = drawing.subplots()
    means = [geometric_mean(values) for values in ratios.values()]
    axes.barh(range(len(means)), [mean - 1 for mean in means], left=1, color="#a6cee8")
    for line, (values, mean) in enumerate(zip(ratios.values(), means, strict=True)):
        axes.plot(values, [line] * len(values), "o", markersize=3, color="#004c78")
        place = axes.get_yaxis_transform()
        axes.text(1.09, line, times(mean), transform=place, ha="right", va="center", weight="bold")
    axes.set_yticks(range(len(ratios)), list(ratios), fontsize=9)
    drawing.suptitle("Bars are geometric means, and dots are single workloads", fontsize=10)
    finish(axes, [value for values in ratios.values() for value in values], len(ratios))
    return drawing


def finish(axes: Any, ratios: list[float], lines: int) -> None:
    axes.set(xscale="log", xlim=(min(1, *ratios) / 1.2, max(ratios) * 1.5), ylim=(lines, -1))
    axes.set_xlabel("The fastest peer's time over ours, at the same accuracy")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.RESULTS, metavar="FILE")
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args()
    records = results.read(options.results)
    families: dict[str, list[Record]] = {}
    for workload in discover():
        if workload.key in records:
            families.setdefault(workload.family, []).append(records[workload.key])
        else:
            print(f"No result for {workload.key}")
    (options.docs / "images").mkdir(parents=True, exist_ok=True)
    (options.docs / "benchmarks.md").write_text(page(families), encoding="utf-8")
    with matplotlib.rc_context({"svg.hashsalt": "speed", "svg.fonttype": "none"}):
        for name, draw in ("speed", figure), ("headline", headline):
            draw(families).savefig(options.docs / "images" / f"{name}.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
