"""The timeline's panel, and the data from which `chart.js` draws it."""

import json
from typing import Any

from pypto_mlir.runtime.profiling.page.markup import Html, clipped, panel, paragraph, tag
from pypto_mlir.runtime.profiling.page.view import View, place
from pypto_mlir.runtime.profiling.results import Line

_MOST_SPANS, _MOST_ARROWS = 20_000, 60_000
_PIPES = "S", "MTE2", "MTE1", "M", "FIX", "V", "MTE3"
"""In the order in which data passes through them."""
_BUTTONS = {"+": ("+", "Zoom in"), "-": ("\N{MINUS SIGN}", "Zoom out"), "0": ("Fit", "Show all")}
_SYNCS = {"binding": "syncs that held an op up", "all": "all syncs", "none": "no syncs"}
_LEGEND = {"busy": "occupies its pipe", "latency": "latency until done"}
_LEGEND |= {"critical": "on the critical path"}
_HELP = (
    "Drag or use ← → to pan. Ctrl + wheel or + and - zoom, and 0 fits. "
    "Click an op for its line, or a line for its ops. N and P step along the critical path."
)


def timeline(view: View) -> Html:
    spans, sample = view.launch.timeline.spans, view.launch.timeline.sample
    if not spans:
        return panel("Timeline", paragraph("The launch ran no op that takes time."))
    data = _data(view)
    if (len(data["spans"]), len(data["arrows"])) != (len(spans), len(view.launch.timeline.arrows)):
        sample += (
            f" This page has room for {len(data['spans']):,} ops and {len(data['arrows']):,} syncs."
        )
    options = (tag("option", text, value=value) for value, text in _SYNCS.items())
    tools = (
        (
            tag("button", text, data_key=key, title=title, aria_label=title)
            for key, (text, title) in _BUTTONS.items()
        ),
        tag("select", options, aria_label="Arrows"),
        tag("output"),
        tag("span.legend", (tag("span", tag(f"i.{key}"), text) for key, text in _LEGEND.items())),
    )
    # With no `<` in it, nothing can end the element or start a comment.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    chart = tag(
        "div.timeline",
        tag("div.tools", tools),
        tag("canvas", tabindex=0, role="img", aria_label="The ops of each pipe over time"),
        tag("div.tooltip", role="status", hidden=""),
        paragraph(_HELP),
        tag("script", Html(text), type="application/json"),
    )
    unscripted = tag("p.unscripted", "Drawing the timeline needs scripts, which are off here.")
    return panel(
        "Timeline", chart, unscripted, aside=sample.strip() or "It shows every op of every core."
    )


class _Table(dict[Any, int]):
    """Numbers its keys as they come, so that the data has each only once."""

    def __missing__(self, key: Any) -> int:
        return self.setdefault(key, len(self))


def _data(view: View) -> dict[str, Any]:
    """Spans and arrows are lists, whose fields `chart.js` names. Spans are in order of time."""
    cores, spans, arrows, _ = view.launch.timeline
    order = sorted(range(len(spans)), key=lambda index: spans[index].start)
    kept = {index: new for new, index in enumerate(order[: view.most(_MOST_SPANS)])}
    used = {(span.core, span.pipe) for span in spans}
    shown = [(core, pipe) for core in cores for pipe in _PIPES if (core, pipe) in used]
    rows, texts, lines = {row: k for k, row in enumerate(shown)}, _Table(), _Table()

    def cycles(time: float) -> float:
        return round(time, 1) if round(time, 1) % 1 else round(time)

    def line_data(line: Line) -> tuple[str, str]:
        return view.anchor_of(line), clipped(place(line))

    span_data = [
        (
            *(rows[span.core, span.pipe], texts[span.op], texts[span.detail], lines[span.line]),
            *map(cycles, (span.start, span.free - span.start, span.done - span.free)),
            int(span.is_critical),
        )
        for span in map(spans.__getitem__, kept)
    ]
    arrow_data = [
        (kept[source], kept[target], texts[wait], lines[line], int(is_binding))
        for source, target, wait, line, is_binding in arrows[: view.most(_MOST_ARROWS)]
        if source in kept and target in kept
    ]
    return {
        "megahertz": view.launch.estimate.megahertz,
        "rows": [(str(core), pipe) for core, pipe in shown],
        "texts": list(map(clipped, texts)),
        "lines": list(map(line_data, lines)),
        "spans": span_data,
        "arrows": arrow_data,
    }
