"""The whole page: the list of launches, and as many of them in full as it has room for."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

from pypto_mlir.runtime.profiling.page import estimates
from pypto_mlir.runtime.profiling.page.counts import counts
from pypto_mlir.runtime.profiling.page.markup import (
    Html,
    badge,
    bar,
    joined,
    panel,
    table,
    tag,
    time,
    whole,
)
from pypto_mlir.runtime.profiling.page.source import source
from pypto_mlir.runtime.profiling.page.timeline import timeline
from pypto_mlir.runtime.profiling.page.view import View

if TYPE_CHECKING:
    from pypto_mlir.runtime.profiling.launch import Launch

_MOST_BYTES = 2_400_000
"""Of the launches that are shown in full."""
_MOST_DETAILED, _MOST_LISTED = 12, 100
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    '<link rel="icon" href="data:,">'
)
_FRAME = "width:100%;height:760px;border:1px solid #8884;box-sizing:border-box;resize:vertical"


def page_text(launches: Sequence["Launch"]) -> str:
    return _document(launches, _HEAD)


def notebook_html(launches: Sequence["Launch"]) -> str:
    """The page in a frame, which keeps its styles and scripts apart from the notebook's."""
    # Without a base of its own, a link to a line would load the notebook into the frame.
    page = _quoted(_document(launches, Html(f'{_HEAD}<base href="about:srcdoc">')))
    attributes = f'title="Profile" sandbox="allow-scripts" style="{_FRAME}"'
    return f"<iframe {attributes} srcdoc='{page}'></iframe>"


def _quoted(page: str) -> str:
    return page.replace("&", "&amp;").replace("'", "&#39;")


def _document(launches: Sequence["Launch"], head: Html) -> str:
    times = Counter(launches)
    ranked = sorted(times, key=lambda launch: -launch.estimated_us * times[launch])
    articles = _articles(ranked)
    key = (
        tag("b", "Nothing here was measured on a device."),
        tag("span", badge(True), " counted from the ops that ran"),
        tag("span", badge(False), " from a model of the chip"),
    )
    body = (
        tag("header", tag("h1", "pypto-mlir profile"), tag("p", key)),
        tag(
            "main",
            not launches and tag("p.empty", "No kernel was launched."),
            len(launches) > 1 and _list(launches, ranked, len(articles)),
            articles,
        ),
        tag("script", _resource("chart.js"), _resource("page.js")),
    )
    title = tag("title", f"Profile of {ranked[0].name}" if ranked else "Profile")
    head = tag("head", head, title, tag("style", _resource("page.css")))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _resource(name: str) -> Html:
    return Html(files("pypto_mlir.runtime.profiling.page").joinpath(name).read_text("utf-8"))


def _articles(ranked: list["Launch"]) -> list[Html]:
    """The costliest launches that fit. The first always does, if need be by showing less."""
    articles, room, scale = list[Html](), _MOST_BYTES, 1.0
    while len(articles) < min(len(ranked), _MOST_DETAILED):
        article = _article(View(ranked[len(articles)], f"launch{len(articles)}", scale))
        if (size := len(_quoted(article).encode())) <= room:
            articles.append(article)
            room, scale = room - size, 1.0
        elif articles:
            break
        else:
            scale /= 2
    return articles


def _article(view: View) -> Html:
    return tag(
        "article",
        tag("h2", _title(view.launch), " ", view.link(view.launch.line, names_file=True)),
        estimates.summary(view),
        estimates.advice(view),
        timeline(view),
        source(view),
        estimates.stalls(view),
        counts(view),
        id=view.anchor,
    )


def _title(launch: "Launch") -> Html:
    return joined(launch.name, f"[{launch.blocks}]")


def _list(launches: Sequence["Launch"], ranked: list["Launch"], detailed: int) -> Html:
    times, total = Counter(launches), sum(launch.estimated_us for launch in launches)
    rows = [
        (
            tag("a", _title(launch), href=f"#launch{k}") if k < detailed else _title(launch),
            whole(launches.index(launch) + 1),
            whole(times[launch]),
            time(launch.estimated_us, bool(launch.estimate.untimed)),
            bar(launch.estimated_us * times[launch] / (total or 1)),
            "not known" if launch.estimate.untimed else launch.estimate.bound,
        )
        for k, launch in enumerate(ranked[:_MOST_LISTED])
    ]
    headings = "Kernel[blocks]", ">First as launch", ">Times", ">Each", "Share of all", "Bound by"
    in_all = time(total, any(launch.estimate.untimed for launch in ranked))
    aside = "The costliest come first, and those that did just the same share a row."
    if detailed < len(ranked):
        aside += f" To keep the page small, it has details for only {detailed} of them."
    listed = table(headings, rows, len(ranked) - _MOST_LISTED)
    return tag("nav", panel(f"{times.total():,} launches, {in_all} in all", listed, aside=aside))
