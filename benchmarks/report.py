"""Write docs/benchmarks.md and its figure from the results file."""

import argparse
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

from benchmarks import figure, results
from benchmarks.figure import times
from benchmarks.results import Record
from benchmarks.workloads import discover, growth

KERNEL_FITS = "^(RBF|Kernel) SVM fit"
LOGISTIC_FITS = "^(Dense|Sparse and wide|Multinomial) logistic fit"
LINEAR_SVM_FITS = "^Linear SVM fit"
KERNEL_PREDICTIONS = "^RBF SVM prediction|^SVM probabilities.*predict"
SMALLEST = f"({KERNEL_FITS}|{LOGISTIC_FITS}|{LINEAR_SVM_FITS}).* 100 rows$|prediction.*one row$"
NOTES = {
    "Logistic fit with profile intervals": "No peer offers these. The peer is what a user would "
    "write: a root search over warm-started refits that hold one coefficient in an offset.",
    "From a file to a fit, by formula": "Each side reads the file, fits and prints. glum prints "
    "only coefficients. Ours also checks the table and gives an account of it.",
    "From a file to a fit, by command": "The same jobs in a new process, start-up included.",
    "Saving and loading": "The peers store a scikit-learn Pipeline. A pickle is not checked, and "
    "can run code when it is loaded. Our [model file](model-files.md) is checked and cannot.",
}


def matching(pattern: str, records: Iterable[Record]) -> list[Record]:
    return [each for each in records if re.search(pattern, f"{each['family']}: {each['name']}")]


def counted(records: Iterable[Record]) -> list[Record]:
    return [each for each in records if each["rivals"] and each["ratio"] and not each["failed"]]


def over_fastest(record: Record) -> float | None:
    return record["ratio"]


def over_libsvm(record: Record) -> float | None:
    libsvm = record["references"].get("LIBSVM")
    return libsvm and libsvm["seconds"] / record["ours"]["seconds"]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def megabytes(side: Record | None) -> str:
    return "–" if not side or side["megabytes"] is None else f"{side['megabytes']:,.0f}"


def shape(record: Record) -> str:
    return " x ".join(f"{size:,}" for size in record["shape"] or ())


def table(header: str, rows: Iterable[list[str]]) -> str:
    """Markdown, without the columns that are empty throughout."""
    columns = [each for each in zip(header.split("|"), *rows, strict=True) if any(each[1:])]
    lines = list(zip(*([name, "---", *cells] for name, *cells in columns), strict=True))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def target(
    title: str,
    records: list[Record],
    mean: float | None,
    least: float | None,
    ratio: Callable[[Record], float | None] = over_fastest,
) -> list[str]:
    """A failed workload misses the target. One that no peer finished does not count either way."""
    ratios = [value for each in records if not each["failed"] and (value := ratio(each))]
    if not ratios:
        return [title, "0", *[""] * 4]
    aims = [mean and f"mean {mean}x", least and f"none under {least}x"]
    under = sum(value < (least or 0) for value in ratios)
    misses = [
        geometric_mean(ratios) < (mean or 0) and "the mean is short",
        under and f"{under} under {least}x",
        any(each["failed"] for each in records) and "not accurate",
    ]
    missed = ", ".join(filter(None, misses))
    return [
        title,
        str(len(ratios)) + f" of {len(records)}" * (len(ratios) < len(records)),
        f"{geometric_mean(ratios):.2f}x",
        f"{min(ratios):.2f}x",
        ", ".join(filter(None, aims)),
        f"**no**: {missed}" if missed else "yes",
    ]


def targets(records: list[Record]) -> str:
    kernel_fits = matching(KERNEL_FITS, records)
    rows = [
        target("Kernel SVM fits", kernel_fits, 5, 2),
        target("Kernel SVM fits, against LIBSVM", kernel_fits, 25, None, over_libsvm),
        target("Kernel SVM predictions", matching(KERNEL_PREDICTIONS, records), 4, None),
        target("Logistic fits", matching(LOGISTIC_FITS, records), 6, 2),
        target("Linear SVM fits", matching(LINEAR_SVM_FITS, records), 5, 2),
        target("Fits of 100 rows, predictions of one", matching(SMALLEST, records), None, 1),
    ]
    return table("Jobs|Workloads|Geometric mean|Least|Target|Met", rows)


def verdict(record: Record) -> str:
    if record["failed"]:
        return "**failed: not accurate**"
    if not record["ratio"]:
        return "no ratio"
    if not record["rivals"]:
        return f"takes {times(1 / record['ratio'])} as long"
    return times(record["ratio"]) if record["ratio"] >= 1 else f"**{times(record['ratio'])}, lost**"


def winner(record: Record) -> str:
    if not (peer := record["peer"]):
        return f"none was accurate within {record['patience']:.0f} s"
    return peer["setup"] + ("" if peer["tol"] is None else f", tol {peer['tol']:.3g}")


def timings(record: Record) -> list[str]:
    ours, peer = record["ours"], record["peer"]
    return [duration(ours["seconds"]), duration(peer["seconds"]) if peer else "", verdict(record)]


def losses(records: list[Record]) -> list[str]:
    rows = [
        [f"{each['family']}: {each['name']}", *timings(each)]
        for each in records
        if each["failed"] or (counted([each]) and each["ratio"] < 1)
    ]
    return (
        ["## Where Separatrix is behind", table("Workload|Ours|Peer|Ratio", rows)] if rows else []
    )


def limits(records: list[Record]) -> list[str]:
    def rows(pattern: str, size: Callable[[Record], str]) -> list[list[str]]:
        found = []
        for each in matching(pattern, records):
            if (floor := each.get("floor")) and floor["seconds"] >= 2e-4:
                ours, least = each["ours"]["seconds"], floor["seconds"]
                cells = size(floor), duration(ours), duration(least), f"{ours / least:,.1f}"
                found.append([each["name"], shape(each), *cells])
        return found

    kernel = rows(KERNEL_FITS, lambda floor: f"{floor['support']:,}")
    logistic = rows(LOGISTIC_FITS, lambda floor: f"{floor['bytes'] / 1e6:,.0f} MB")
    passes = [each["floor"] for each in matching(LOGISTIC_FITS, records) if each.get("floor")]
    speeds = [floor["bytes"] / floor["seconds"] / 1e9 for floor in passes]
    speed = f"{min(speeds, default=0):.0f} to {max(speeds, default=0):.0f}"
    return [
        "## Distance from the machine's limit",
        "To check a kernel SVM's answer takes the kernel between every row and every support "
        "vector. *GEMM* is the time of those products alone, in float32, at the best rate that "
        "NumPy's BLAS reaches on one core, times the cores. It leaves out the exponentials, which "
        "cost more than the products when columns are few. A fit can go under it by skipping "
        "zeros and repeated rows, by using the kernel's symmetry, or by outrunning that BLAS.",
        table("Workload|Data|Support vectors|Fit|GEMM|Fit / GEMM", kernel),
        "A logistic fit must read X at least once. *One pass* is the size of X at the speed at "
        f"which all cores read an array too large for the cache ({speed} GB/s, measured beside "
        "each fit). Where columns are few or classes many, the exponentials cost more than the "
        "reading.",
        table("Workload|Data|X|Fit|One pass|Passes", logistic),
        "Both tables leave out workloads whose limit is under 0.2 ms. The first covers dense rows "
        "of two classes.",
    ]


def tenfold(records: list[Record]) -> list[str]:
    rows = []
    for job, sizes in groupby(records, lambda each: each["name"].rsplit(", ", 1)[0]):
        if len(pair := list(sizes)) != 2:
            continue
        small, large = pair
        needed = 10 * (
            large["floor"]["support"] / small["floor"]["support"] if large.get("floor") else 1
        )
        rows.append(
            [
                job,
                " → ".join(each["name"].split()[-2] for each in pair),
                " → ".join(duration(each["ours"]["seconds"]) for each in pair),
                times(large["ours"]["seconds"] / small["ours"]["seconds"]),
                times(needed),
                " → ".join(megabytes(each["ours"]) for each in pair),
            ]
        )
    return [
        f"## {growth.FAMILY}",
        "The work grows with the rows, or for a kernel SVM with rows x support vectors. Memory is "
        "what the job adds to its input. Scoring and streamed fits hold a few blocks of rows at a "
        "time.",
        table("Job|Rows|Time|Time grew|Work grew|MB", rows),
    ]


def details(family: str, records: list[Record]) -> list[str]:
    rows = [
        [
            each["name"],
            shape(each),
            *timings(each),
            times(ratio) if (ratio := over_libsvm(each)) else "",
            winner(each),
            f"{each['ours']['error']:.0e} / {each['within']:.0e}".replace("0e+00", "0")
            * (each["within"] < 1),
            f"{megabytes(each['ours'])} / {megabytes(each['peer'])}"
            * (not re.search("command|cluster|Start-up", family + each["name"])),
        ]
        for each in records
    ]
    header = (
        "Workload|Data|Ours|Peer|Ratio|Over LIBSVM|Fastest peer|Our error / limit|MB, ours / peer"
    )
    return [f"### {family}", *filter(None, [NOTES.get(family)]), table(header, rows)]


def page(families: dict[str, list[Record]]) -> str:
    records = [record for family in families.values() for record in family]
    machines = sorted({f"{record['hardware']}. {record['versions']}." for record in records})
    parts = [
        "<!-- Written by `python -m benchmarks.report`. -->\n# Benchmarks",
        "Each ratio is the fastest peer's time over ours, at the same accuracy, in the same run. "
        "Means leave out a workload that no peer finished accurately. See the [method](#method) "
        f"and [all {len(records)} workloads](#every-workload).",
        targets(records),
        "![Speed relative to the fastest peer, for each kind of job](images/headline.svg)",
        *losses(records),
        *limits(records),
        *tenfold(families.get(growth.FAMILY, [])),
        "## Every workload",
        "*Data* is the rows x columns that the model is fitted to. Where a peer must agree with "
        "our answer, our error is 0.",
        *(
            part
            for family, members in families.items()
            if family != growth.FAMILY
            for part in details(family, members)
        ),
        "## Hardware and versions",
        *machines,
        Path(__file__).with_name("method.md").read_text(encoding="utf-8"),
    ]
    return "\n\n".join(parts)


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
    ratios = {name: [each["ratio"] for each in counted(group)] for name, group in families.items()}
    shown = {name: values for name, values in ratios.items() if values}
    figure.draw(shown, options.docs / "images" / "headline.svg")


if __name__ == "__main__":
    main()
