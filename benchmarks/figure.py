"""The figure of ratios that the benchmark page and the README share."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator


def times(ratio: float) -> str:
    digits = 0 if ratio >= 9.95 else 1 if ratio >= 2 else 2
    return f"{ratio:.{digits}f}x"


def draw(ratios: dict[str, list[float]], path: Path) -> None:
    """Each family's geometric mean as a bar, and its workloads as dots."""
    figure = Figure(figsize=(7.5, 1.1 + 0.24 * len(ratios)), layout="constrained")
    figure.suptitle("Bars are geometric means, and dots are single workloads", fontsize=10)
    axes = figure.subplots()
    for line, values in enumerate(ratios.values()):
        mean, edge = geometric_mean(values), axes.get_yaxis_transform()
        axes.barh(line, mean - 1, left=1, color="#a6cee8" if mean >= 1 else "#f2c6a0")
        colours = ["#004c78" if value >= 1 else "#b34700" for value in values]
        axes.scatter(values, [line] * len(values), s=9, c=colours, zorder=3)
        axes.text(1.11, line, times(mean), transform=edge, ha="right", va="center", weight="bold")
    axes.set_yticks(range(len(ratios)), list(ratios), fontsize=9)
    axes.set(xscale="log", ylim=(len(ratios) - 0.3, -0.7))
    axes.set_xlabel("The fastest peer's time over ours, at the same accuracy")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "speed", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
