"""The source of a launch, with estimates to the left of each line and exact counts to the right."""

from collections import defaultdict
from itertools import groupby

from pypto_mlir.runtime.profiling.page.counts import QUANTITIES, amounts, sums_by
from pypto_mlir.runtime.profiling.page.markup import (
    Html,
    badge,
    bar,
    joined,
    paragraph,
    pipe_name,
    tag,
    whole,
)
from pypto_mlir.runtime.profiling.page.view import View
from pypto_mlir.runtime.profiling.results import Cost, Line

_MOST_LINES = 4000
_ESTIMATES = "Critical path", "Pipe", "Busy cycles"


def source(view: View) -> Html:
    return _Listing(view).html()


class _Listing:
    def __init__(self, view: View) -> None:
        self._view, self._launch = view, view.launch
        self._sums = sums_by(view.launch.counts, "line")
        self._sums.pop("multiply_adds", None)
        self._costs = defaultdict[Line, list[Cost]](list)
        for cost in view.launch.estimate.costs:
            self._costs[cost.line].append(cost)

    def _texts(self) -> dict[Line, str]:
        """Every line, the most important first. One without source is shown by its ops."""
        launch, ops = self._launch, defaultdict[Line, dict[str, None]](dict)
        for row in launch.counts.rows:
            ops[row.line][row.op] = None
        cited = [launch.line, *(each.line for each in launch.advice), *self._costs, *ops]
        cited += [each.line for each in (*launch.estimate.stalls, *launch.counts.pressure)]
        cited += [stall.awaited for stall in launch.estimate.stalls]
        texts = {line: line.text or ", ".join(ops[line]) for line in cited}
        for file, first, lines in launch.source:
            indent = len(lines[0]) - len(lines[0].lstrip())
            for number, text in enumerate(lines, first):
                texts[Line(file, number)] = text[:indent].lstrip() + text[indent:]
        return texts

    def html(self) -> Html:
        texts, most = self._texts(), self._view.most(_MOST_LINES)
        own = self._launch.line.file
        lines = sorted(list(texts)[:most], key=lambda line: (line.file != own, line))
        rows, width = list[Html](), len(_ESTIMATES) + 2 + len(self._sums)
        for file, group in groupby(lines, lambda line: line.file):
            rows.append(tag("tr.file", tag("th", file, colspan=width)))
            previous = None
            for line in group:
                rows.append(self._row(line, texts[line], previous not in (None, line.number - 1)))
                previous = line.number
        kinds = (
            tag("th.estimated", badge(False), colspan=len(_ESTIMATES)),
            tag("th", colspan=2),
            self._sums and tag("th.exact", badge(True), colspan=len(self._sums)),
        )
        headings = (
            (tag("th.estimated", heading) for heading in _ESTIMATES),
            tag("th", colspan=2),
            (tag("th.exact", QUANTITIES[quantity]) for quantity in self._sums),
        )
        listing = tag(
            "table", tag("thead", tag("tr", kinds), tag("tr", headings)), tag("tbody", rows)
        )
        aside = "Cycles and counts are summed over all cores."
        if any(cost.within for cost in self._launch.estimate.costs):
            aside += " A line of a vector function, in italics, has a share of its call's time."
        if not self._launch.source:
            aside += " The kernel was given as IR, so each line shows only its ops."
        if len(texts) > most:
            aside += f" To keep the page small, {len(texts) - most:,} cheaper lines are left out."
        content = tag("h3", "Source"), paragraph(aside), tag("div.scrolls", listing)
        return tag("section.panel.source", content)

    def _row(self, line: Line, text: str, follows_gap: bool) -> Html:
        view, costs = self._view, self._costs.get(line, [])
        share = sum(cost.critical for cost in costs) / (self._launch.estimate.cycles or 1)
        cycles, pipes = sum(cost.cycles for cost in costs), sorted({cost.pipe for cost in costs})
        calls = dict.fromkeys(view.anchor_of(cost.within) for cost in costs if cost.within)
        estimates = (
            share > 0 and bar(share, pipe=costs[0].pipe),
            joined((pipe_name(pipe), " ") for pipe in pipes),
            cycles > 0 and whole(cycles),
        )
        anchor, code = view.anchor_of(line), text.lstrip(" ")
        is_costliest = line == next(iter(self._costs), None)
        return tag(
            "tr" + ".gap" * follows_gap + ".within" * bool(calls) + ".costliest" * is_costliest,
            (tag("td.estimated", cell) for cell in estimates),
            tag(
                "td.line",
                tag("a", str(line.number), href=f"#{anchor}") if costs else str(line.number),
            ),
            tag("td.code", text, style=f"--indent:{len(text) - len(code)}"),
            (tag("td.exact", cell) for cell in amounts(self._sums, line)),
            id=anchor,
            data_calls=" ".join(calls) or None,
        )
