"""Tables and pictures of the debugger's results: HTML for notebooks, and a map for terminals.

All text is escaped. The colours suit a light and a dark theme, and no script or sheet is needed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import groupby
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from pypto_mlir.errors import printable
from pypto_mlir.runtime.debug.recorded.program import place
from pypto_mlir.runtime.debug.recorded.steps import Step, equation
from pypto_mlir.runtime.debug.values import Array

_CELL = 'style="text-align:left;vertical-align:top;padding:2px 8px;border-top:1px solid #8884"'
_WRONG, _GROUND = "#d6336c", "#8882"
_SOME, _ALL = 1, 2
_PICTURE_WIDTH, _PICTURE_HEIGHT, _MARGIN = 640, 320, 56
_ROW_LENGTH = 64
"""A long vector is shown in rows of a multiple of this many elements."""


class _Map(NamedTuple):
    """The wrong elements as a matrix of cells, each of which may stand for several."""

    cells: Array
    shape: tuple[int, int]
    """The rows and columns of elements."""
    step: tuple[int, int]
    caption: str


def _map(wrong: Array, most_rows: int, most_columns: int) -> _Map:
    flat, caption = wrong.reshape(-1), ""
    columns = wrong.shape[-1] if wrong.ndim else 1
    if columns in (1, wrong.size):
        columns = min(wrong.size, _ROW_LENGTH * math.ceil(math.sqrt(wrong.size) / _ROW_LENGTH))
        caption = f", {columns} to a row" if columns < wrong.size else ""
    elif wrong.ndim > 2:
        caption = ", with the leading axes as rows"
    shape = math.ceil(wrong.size / columns), columns
    step = math.ceil(shape[0] / most_rows), math.ceil(columns / most_columns)
    missing = shape[0] * columns - wrong.size

    def pooled(combine: np.ufunc, filler: bool) -> Array:
        cells = (np.r_[flat, np.full(missing, filler)] if missing else flat).reshape(shape)
        for axis in (0, 1):
            cells = combine.reduceat(cells, np.arange(0, shape[axis], step[axis]), axis)
        return cells

    some = pooled(np.logical_or, False)
    if step != (1, 1):
        caption += f"; a cell is {step[0]} × {step[1]} elements"
    return _Map(some * (_SOME + pooled(np.logical_and, True)), shape, step, caption)


def text_map(wrong: Array) -> list[str]:
    cells, (rows, _), step, caption = _map(wrong, 16, 64)
    legend = "# wrong, . right" if step == (1, 1) else "# all wrong, + some, . none"
    lines, first = list[str](), 0
    for row, run in groupby(cells.tolist()):  # Equal rows share a line.
        end = min(first + len(list(run)) * step[0], rows)
        label = f"{first}:{end}" if end > first + 1 else str(first)
        lines.append(f"  {label:>{2 * len(str(rows)) + 1}} {''.join('.+#'[cell] for cell in row)}")
        first = end
    return [f"Map ({legend}{caption.replace('×', 'x')}):", *lines]


def picture(wrong: Array) -> str:
    cells, (rows, columns), step, caption = _map(wrong, 128, 256)
    scale_x = min(_PICTURE_WIDTH / cells.shape[1], 24)
    scale_y = min(_PICTURE_HEIGHT / cells.shape[0], max(scale_x, 10))
    width, height = round(scale_x * cells.shape[1]), round(scale_y * cells.shape[0])
    outlines = {_SOME: list[str](), _ALL: list[str]()}
    for y, row in enumerate(cells.tolist()):
        x = 0
        for level, run in groupby(row):
            length = len(list(run))
            outlines.get(level, []).append(f"M{x} {y}h{length}v1h-{length}z")
            x += length
    paths = "".join(
        f'<path d="{"".join(outlines[level])}" fill="{_WRONG}" fill-opacity="{opacity}"/>'
        for level, opacity in ((_SOME, 0.5), (_ALL, 1))
    )
    labels = [(-6, 10, "end", 0), (0, -6, "start", 0)]
    labels += [(-6, height, "end", rows - 1)] * (height >= 24)
    labels += [(width, -6, "end", columns - 1)] * (width >= 48)
    texts = "".join(f'<text x="{x}" y="{y}" text-anchor="{a}">{n}</text>' for x, y, a, n in labels)
    legend = "Wrong elements are red" + ("" if step == (1, 1) else ", and paler among right ones")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="Map of wrong elements" '
        f'width="{width + _MARGIN + 8}" height="{height + 28}" font-size="11" fill="currentColor">'
        f'<g transform="translate({_MARGIN} 20)">{texts}'
        f'<rect width="{width}" height="{height}" fill="{_GROUND}"/>'
        f'<g transform="scale({width / cells.shape[1]} {height / cells.shape[0]})" '
        f'shape-rendering="crispEdges">{paths}</g></g></svg>'
        f'<div style="opacity:.7">{escape(legend + caption)}.</div>'
    )


def paragraph(text: str) -> str:
    return f"<p><b>{escape(text)}</b></p>"


def lines(texts: Iterable[str]) -> str:
    return "".join(f'<div style="white-space:pre-wrap">{escape(text)}</div>' for text in texts)


def bullets(texts: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ul>"


def _source(step: Step) -> str:
    name = f"{PurePath(printable(step.position.file)).name}:{step.position.line}"
    return (
        f'<span title="{escape(place(step.position))}" style="opacity:.7">{escape(name)}</span>'
        f"<br><code>{escape(step.text)}</code>{lines(step.calls)}"
    )


def _result(step: Step) -> str:
    notes = (f'<div style="color:{_WRONG}">{escape(note.value)}</div>' for note in step.notes)
    return (
        f"<b>{escape(equation(step.label, step.value))}</b>{''.join(notes)}"
        f'<div style="opacity:.7">{escape(step.where)}</div>'
    )


def table(steps: Sequence[Step], beside: Mapping[Step, Step] | None = None) -> str:
    """A row for each step, and with `beside` a column for its counterpart."""
    rows = [["Step", "Source", "Result", "From", *["The right one"] * (beside is not None)]]
    for step in steps:
        row = [str(step.number), _source(step), _result(step), lines(map(str, step.operands))]
        if beside is not None:
            other = beside.get(step)
            source = _source(other) + "<br>" if other and other.position != step.position else ""
            row.append(source + _result(other) if other else "")
        rows.append(row)
    cells = (
        "".join(f"<{tag} {_CELL}>{cell}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(steps), rows, strict=True)
    )
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f'<table style="border-collapse:collapse">{body}</table>' if steps else ""


def page(parts: Iterable[str]) -> str:
    # Notebooks would take the text between two dollar signs for mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
