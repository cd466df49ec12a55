"""The look that all figures share. It is set on each artist, never in matplotlib's settings."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colors, dates, ticker
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from separatrix.formatting.text import printable

INK, GREY, MUTED, FAINT = "#1f2933", "#5f6b76", "#c3cad1", "#e3e7eb"
#: After Okabe and Ito's palette for colour-blind readers, with a darker last colour.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b4a42")
BLUE, ORANGE = PALETTE[:2]
SHADES = colors.LinearSegmentedColormap.from_list("shades", ["#ffffff", "#7db8dc", "#00507e"])
#: Eight shapes against seven colours give 56 classes a look of their own.
MARKERS = ("o", "^", "s", "D", "v", "p", "<", ">")
DASHED, DOTTED = (0, (4, 3)), (0, (1, 2))
#: Users' text is never read as mathematics or TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
SIZE = (6.4, 4.8)
_LINES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
_SMALL = 9
_LETTERS_PER_INCH = 14.5
_MOST_IN_LEGEND = 40
_FEW_DECADES = 0.7

Entry = tuple[Any, str]


class _OwnLayout(ConstrainedLayoutEngine):
    """Marks a figure that was made here, and so may be resized to fit its content."""


def _make_room(ax: Any, lines: int) -> None:
    if isinstance(ax.figure.get_layout_engine(), _OwnLayout):
        ax.figure.set_figheight(ax.figure.get_figheight() + 0.18 * max(lines, 0))


def _sheet() -> dict[str, Any]:
    return {"layout": _OwnLayout(h_pad=0.1, w_pad=0.1), "facecolor": "white"}


def blank(size: tuple[float, float] = SIZE) -> Figure:
    """A figure that pyplot does not know of, for writing to a file."""
    return Figure(size, **_sheet())


def axes(ax: Any, size: tuple[float, float] = SIZE, projection: str | None = None) -> Any:
    """The axes to draw on. `ax` may be axes, an empty figure to fill, or None for a new one."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, **_sheet())
    elif isinstance(ax, Figure):
        # The figure keeps its width, and takes the height that its content needs.
        ax.set_figheight(size[1] * min(max(ax.get_figwidth() / size[0], 0.95), 1.5))
    if isinstance(ax, Figure):
        ax = ax.add_subplot(projection=projection, facecolor="white")
    ax.tick_params(colors=GREY, labelcolor=INK, labelsize=_SMALL, length=3, width=0.6)
    ax.tick_params(which="minor", colors=GREY, labelsize=_SMALL, length=0)
    for side, spine in ax.spines.items():
        spine.set(color=GREY, linewidth=0.6, visible=side in ("left", "bottom"))
    ax.set_axisbelow(True)
    return ax


def grid(ax: Any, axis: str = "both") -> None:
    ax.grid(axis=axis, color=FAINT, linewidth=0.6)


def short(text: object, most: int = 40) -> str:
    """Long names often differ only at one end, so both ends are kept."""
    shown = printable(str(text))
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[1 - (most + 1) // 2 :]}"


def class_name(label: str, response: str = "") -> str:
    """A label fit for a sentence. Alone, "1" or "Yes" would say little."""
    is_number = label.lstrip("-").replace(".", "", 1).isdecimal()
    if response and (is_number or label.casefold() in ("yes", "no", "true", "false", "y", "n")):
        return f"{response} = {label}"
    return f"class {label}" if is_number else label


def brief(value: Any) -> str:
    """A number to about three significant digits."""
    if 1000 <= abs(value) < 999_999.5:
        return f"{value:,.0f}"
    return f"{value + 0:.3g}".replace("inf", "∞").replace("e+0", "e").replace("e-0", "e-")


def _letters(ax: Any) -> int:
    """About how many small letters fit across the axes."""
    box = ax.get_position(original=True)
    return max(int(box.width * ax.figure.bbox.width / ax.figure.dpi * _LETTERS_PER_INCH), 20)


def label(ax: Any, x: str | None = None, y: str | None = None, z: str | None = None) -> None:
    width, height = ax.get_position(original=True).size * ax.figure.bbox.size / ax.figure.dpi
    for name, text, room in (("x", x, 0.95 * width), ("y", y, 0.9 * height), ("z", z, 2)):
        if text is not None:
            shown = _within(text, max(room, 2), FontProperties(size=10))
            getattr(ax, f"set_{name}label")(shown, color=INK, fontsize=10, **LITERAL)


def _within(text: str, inches: float, font: FontProperties) -> str:
    shown = short(text, 100)
    while text_to_path.get_text_width_height_descent(shown, font, False)[0] > 72 * inches:
        shown = short(text, int(0.93 * len(shown)))
    return shown


def heading(ax: Any, title: str, notes: Sequence[str] = (), *, from_edge: bool = False) -> None:
    """A title, and under it what a reader must know to read the figure truly.

    With `from_edge` they start over the row labels, which leave the axes narrow.
    """
    width = _letters(ax)
    # In a user's grid, the neighbours' labels may yet squeeze these axes.
    share = 1.08 if isinstance(ax.figure.get_layout_engine(), _OwnLayout) else 0.9
    said = printable(" ".join(filter(None, notes)))
    lines = textwrap.wrap(said.replace(" = ", "\0=\0"), int(share * width))
    _make_room(ax, len(lines) - 1)
    from_edge = from_edge and bool(ax.get_yticklabels())
    anchor = (ax.yaxis.get_tightbbox, "axes fraction") if from_edge else "axes fraction"
    note = ax.annotate(
        "\n".join(lines).replace("\0", " "),
        (0, 1),
        (0, 6),
        xycoords=anchor,
        textcoords="offset points",
        va="bottom",
        color=GREY,
        fontsize=8.5,
        linespacing=1.3,
        annotation_clip=False,
        **LITERAL,
    )
    text = textwrap.fill(short(title, 2 * width), int(0.8 * width))
    style = {"color": INK, "fontsize": 11, "fontweight": "bold", **LITERAL}
    if from_edge:
        ax.annotate(text, (0, 1), (0, 4), note, "offset points", va="bottom", **style)
    else:
        ax.set_title(text, loc="left", y=1, pad=8 + 12.5 * len(lines), **style)


def name_ticks(axis: Any, names: Sequence[object], most: int = 30, **style: Any) -> None:
    """Label the positions 0, 1, 2 and so on."""
    axis.set_ticks(range(len(names)), [short(name, most) for name in names], **LITERAL | style)


def rows(ax: Any, names: Sequence[str], values: Sequence[str], fontsize: float = _SMALL) -> None:
    """Lay the axes out as a striped table, with names on the left and values on the right."""
    ax.set_yticks(range(len(names)), names, fontsize=fontsize, **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    style = {"va": "center", "fontsize": 8, "color": INK, "annotation_clip": False}
    for row, text in enumerate(values):
        ax.annotate(text, (1, row), (8, 0), ("axes fraction", "data"), "offset points", **style)
        if row % 2 == 0:
            ax.axhspan(row - 0.5, row + 0.5, color="#f4f6f8", linewidth=0, zorder=0)


def settle(ax: Any) -> None:
    """Axes of a fixed shape need more rounds of layout than a drawing gives, or text is cut off."""
    figure = ax.figure.figure
    if isinstance(engine := figure.get_layout_engine(), ConstrainedLayoutEngine):
        for _ in range(2):
            engine.execute(figure)


def date_ticks(axis: Any) -> None:
    locator = dates.AutoDateLocator(maxticks=7, minticks=3)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


class _LogTicks(ticker.Locator):
    """As many round numbers as there is room for, which is known only once the layout is."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        # matplotlib allows three letters' height for a label, and "0.0001" needs four.
        most = int(np.clip(0.75 * axis.get_tick_space(), 2, 8))
        decades = math.log10(high / low)
        if decades < _FEW_DECADES:
            return ticker.MaxNLocator(most, steps=(1, 2, 5, 10)).tick_values(low, high)
        powers = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        if 3.3 * decades <= most:
            return np.outer(10.0**powers, (1, 2, 5)).ravel()
        if 2 * decades <= most:
            return np.outer(10.0**powers, (1, 3)).ravel()
        return 10.0 ** powers[powers % math.ceil(decades / most) == 0]


def log_ticks(axis: Any) -> None:
    """Plain numbers on a logarithmic axis, however many decades it spans."""
    low, high = sorted(axis.get_view_interval())
    is_narrow = math.log10(high / low) < _FEW_DECADES
    axis.set_major_locator(_LogTicks())
    axis.set_major_formatter(lambda value, _: f"{value:.4g}" if is_narrow else brief(value))
    axis.set_minor_locator(ticker.NullLocator())


def percent_ticks(axis: Any) -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")


def line(color: Any = INK, **style: Any) -> Line2D:
    style.setdefault("linewidth", 1.5)
    return Line2D([], [], color=color, **style)


def dot(color: str, marker: Any = "o", **style: Any) -> Line2D:
    style.setdefault("markersize", 6)
    return Line2D([], [], color=color, marker=marker, linestyle="", **style)


def legend(ax: Any, entries: Sequence[Entry], drop: float = 0.48) -> None:
    """Below the axes, `drop` inches down, if the figure's layout makes room; otherwise inside."""
    if not entries:
        return
    if len(entries) > _MOST_IN_LEGEND:
        rest = len(entries) - _MOST_IN_LEGEND + 1
        entries = [*entries[: _MOST_IN_LEGEND - 6], (dot("none"), f"{rest} more"), *entries[-5:]]
    texts = [short(text, min(44, _letters(ax) - 6)) for _, text in entries]
    columns = 1
    place: dict[str, Any] = {"loc": "best", "edgecolor": FAINT, "facecolor": "white"}
    if ax.figure.get_layout_engine() is not None:
        for count in range(2, len(texts) + 1):
            widths = [max(map(len, part)) + 6 for part in np.array_split(texts, count)]
            columns = count if sum(widths) <= _letters(ax) + 10 else columns
        depth = math.ceil(len(texts) / columns)
        columns = math.ceil(len(texts) / depth)
        _make_room(ax, depth - 1)
        below = ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        place |= {"frameon": False, "borderaxespad": 0}
    made = ax.legend(
        [handle for handle, _ in entries],
        # matplotlib would drop a label that starts with an underscore.
        ["name"] * len(texts),
        ncols=columns,
        fontsize=8.5,
        labelcolor=INK,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.3,
        **place,
    )
    for shown, text in zip(made.get_texts(), texts, strict=True):
        shown.set(text=text, **LITERAL)


def key(ax: Any, shaded: Any, title: str, ticks: Any, text: Callable[[float], str] = brief) -> None:
    """A colour bar beside the axes."""
    bar = ax.figure.colorbar(shaded, ax=ax, fraction=0.04, pad=0.03, aspect=28)
    bar.set_ticks(ticks, labels=[text(float(tick)) for tick in ticks])
    bar.outline.set(edgecolor=FAINT, linewidth=0.5)
    bar.ax.tick_params(which="both", length=0, labelsize=_SMALL, labelcolor=INK)
    bar.set_label(title, color=INK, fontsize=_SMALL, **LITERAL)


def series(place: int) -> dict[str, Any]:
    """The look of one curve among several, which differ in more than colour."""
    return {"color": PALETTE[place % len(PALETTE)], "linestyle": _LINES[place % len(_LINES)]}


def class_colors(classes: Sequence[str], chosen: Any = None) -> list[str]:
    if chosen is None:
        return [PALETTE[k % len(PALETTE)] for k in range(len(classes))]
    if isinstance(chosen, Mapping):
        by_name = {str(name): color for name, color in chosen.items()}
        chosen = [by_name[name] for name in classes if name in by_name]
    if isinstance(chosen, str) or len(chosen) != len(classes):
        raise ValueError(f"colors must give one colour for each of the classes {list(classes)}.")
    return [colors.to_hex(color) for color in chosen]


def marker(code: int) -> str:
    return MARKERS[code % len(MARKERS)]


def tint(color: str, strength: float) -> tuple[float, ...]:
    """The colour mixed with white. Unlike transparency, this leaves no seams between bands."""
    return tuple(1 - strength * (1 - part) for part in colors.to_rgb(color))
