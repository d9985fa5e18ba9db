"""HTML that is escaped by construction: a plain string is always text."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from pypto_mlir.errors import printable
from pypto_mlir.runtime.profiling.units import duration, percent

_MOST_CHARACTERS = 400


class Html(str):
    """Markup, which is not escaped again."""


def clipped(text: str) -> str:
    return printable(text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…")


def joined(*children: Any) -> Html:
    """Markup, text and iterables of them, one after another. What is false is left out."""
    parts = list[str]()
    for child in filter(None, children):
        if isinstance(child, str):
            parts.append(child if isinstance(child, Html) else html.escape(clipped(child), False))
        else:
            parts.append(joined(*child))
    return Html("".join(parts))


def tag(selector: str, *children: Any, **attributes: str | int | None) -> Html:
    """An element such as `td.number`. An attribute `data_line` is written `data-line`."""
    name, *classes = selector.split(".")
    attributes["class"] = " ".join(filter(None, classes)) or None
    written = "".join(
        f' {key.replace("_", "-")}="{html.escape(printable(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{joined(*children)}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], left_out: int = 0) -> Html:
    """A heading that starts with `>` is that of a column of numbers. No rows give no table."""
    kinds = [".number" * heading.startswith(">") for heading in headings]

    def row(name: str, cells: Iterable[Any]) -> Html:
        return tag("tr", (tag(name + kind, cell) for kind, cell in zip(kinds, cells, strict=True)))

    if not (body := joined(row("td", cells) for cells in rows)):
        return body
    head = any(headings) and tag("thead", row("th", (each.lstrip(">") for each in headings)))
    rest = left_out > 0 and tag("p.aside", f"And {left_out:,} more.")
    return tag("div.scrolls", tag("table", head, tag("tbody", body)), rest)


def badge(is_exact: bool) -> Html:
    return tag("span.badge.exact", "= exact") if is_exact else tag("span.badge", "≈ estimated")


def panel(title: str, *children: Any, aside: str = "", is_exact: bool = False) -> Html:
    """A box of figures that are all exact or all estimated. No content gives no box."""
    if not (content := joined(*children)):
        return content
    heading = tag("h3", title, " ", badge(is_exact))
    return tag("section.panel" + ".exact" * is_exact, heading, paragraph(aside), content)


def paragraph(aside: str) -> Html:
    return tag("p.aside", aside) if aside else Html()


def bar(share: float, label: str | None = None, pipe: str = "") -> Html:
    """A share as a length and as a number, in the colour of a pipe."""
    fill = tag("i", style=f"width:{min(share, 1):.1%}", data_pipe=pipe or None)
    return tag("span.bar", tag("span", fill), tag("b", label or percent(share)))


def pipe_name(pipe: str) -> Html:
    return tag("span.pipe", pipe, data_pipe=pipe)


def time(microseconds: float, is_lower_bound: bool) -> str:
    return "over " * is_lower_bound + duration(microseconds).replace(" us", "\xa0µs")


def whole(number: float) -> str:
    return f"{number:,.0f}"
