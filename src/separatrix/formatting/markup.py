"""HTML from parts. Every string is escaped unless it is already `Html`."""

from collections.abc import Iterable, Sequence
from html import escape

from separatrix.formatting.text import printable

_PADDING = "padding:0.15em 0.6em"


class Html(str):
    """Markup that is safe as it stands."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(p if isinstance(p, Html) else escape(printable(p)) for p in parts))


def tag(name: str, *children: str, **attributes: str) -> Html:
    """An element. Write ``class_`` for the attribute class."""
    listed = "".join(f' {key.rstrip("_")}="{join([v])}"' for key, v in attributes.items())
    return Html(f"<{name}{listed}>" + ("" if name == "img" else f"{join(children)}</{name}>"))


def paragraph(lines: Iterable[str]) -> Html:
    """One line under another."""
    return tag("p", *[part for line in lines for part in (Html("<br>"), line)][1:])


def preformatted(text: str) -> Html:
    return Html(f"<pre>{escape(text)}</pre>")


def bullets(lines: Iterable[str]) -> Html:
    items = [tag("li", line) for line in lines]
    return tag("ul", *items) if items else Html()


def table(title: str, rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> Html:
    """The first row is the heading. Columns are set to the right, except for those in `left`."""

    def line(name: str, cells: Sequence[str]) -> Html:
        sides = (
            f"text-align:{'left' if k in left else 'right'};{_PADDING}" for k in range(len(cells))
        )
        return tag("tr", *(tag(name, c, style=side) for c, side in zip(cells, sides, strict=True)))

    caption = tag("caption", title, style="caption-side:top;text-align:left;font-weight:bold")
    body = tag("tbody", *(line("td", row) for row in rows[1:]))
    whole = tag("table", caption, tag("thead", line("th", rows[0])), body)
    # A table that is wider than a phone scrolls by itself, and the page does not.
    return tag("div", whole, class_="wide", style="overflow-x:auto")
