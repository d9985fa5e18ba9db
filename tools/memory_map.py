"""The memory map: where a kernel's tiles lie in each on-chip space, drawn for a terminal."""

import os
import re
import shutil
import string
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, pairwise
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.placement import Core, core_of
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.errors import Position
from pypto_mlir.passes.analysis.names import declared_name

_KEYS = string.ascii_uppercase + string.ascii_lowercase
_COLOURS = ("36", "33", "32", "35", "34")
_RED, _BOLD, _DIM = "31", "1", "2"
_MIN_WIDTH, _MAX_WIDTH = 24, 160
_LISTED_SLOTS, _LISTED_OVERLAPS = 16, 32


class Glyphs(NamedTuple):
    edge: str
    used: str
    shared: str
    free: str


_BOXES, _ASCII = Glyphs("│", "█", "▒", "·"), Glyphs("|", "=", "#", ".")


class Style(NamedTuple):
    width: int = 80
    colour: bool = False
    encoding: str = "utf-8"

    @staticmethod
    def of_stdout() -> "Style":
        is_plain = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
        width = min(max(shutil.get_terminal_size().columns, _MIN_WIDTH), _MAX_WIDTH)
        return Style(width, sys.stdout.isatty() and not is_plain, sys.stdout.encoding or "ascii")

    @property
    def glyphs(self) -> Glyphs:
        boxes = "".join(_BOXES)
        return _BOXES if self.encodable(boxes) == boxes else _ASCII

    def encodable(self, text: str) -> str:
        return text.encode(self.encoding, "backslashreplace").decode(self.encoding)

    def paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and code else text

    def wrap(self, pieces: Sequence[str], gap: str = " ", hang: int = 4) -> list[str]:
        """Fills lines with pieces, and breaks only one that is too long for any line."""
        lines = [""]
        for piece in map(self.encodable, pieces):
            if lines[-1].strip():
                fits = _columns(lines[-1] + gap + piece.rstrip()) <= self.width
                lines[-1:] = [lines[-1] + gap] if fits else [lines[-1], " " * hang]
            for character in piece:
                if character != " " and _columns(lines[-1] + character) > self.width:
                    lines.append(" " * hang)
                lines[-1] += character
        return [line.rstrip() for line in lines]


@dataclass(frozen=True, eq=False)
class Slot:
    """A tile, or one slot of a group."""

    maker: pl.MakeTileOp | pl.MakeTileGroupOp
    name: str
    start: int
    end: int
    ids: tuple[int, ...]


Marks = dict[pl.MakeTileOp | pl.MakeTileGroupOp, tuple[str, str]]
"""The letter and the colour of each tile or group."""


def draw(module: ModuleOp, style: Style) -> bytes:
    kernels = [op for op in module.ops if isinstance(op, pl.KernelOp)]
    text = "\n\n".join("\n".join(_kernel_lines(kernel, style)) for kernel in kernels)
    return f"{text or 'no kernels'}\n".encode(style.encoding)


def _columns(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _size(count: int) -> str:
    return f"{count / pl.KIB:g} KiB" if count >= pl.KIB and count % 256 == 0 else f"{count} B"


def _outermost(position: Position | None) -> Position | None:
    return _outermost(position.caller) if position and position.caller else position


def _place(op: pl.KernelOp | pl.MakeTileOp | pl.MakeTileGroupOp) -> str:
    position = _outermost(position_of(op))
    return f"{os.path.basename(position.file)}:{position.line}" if position else ""


def _name(maker: pl.MakeTileOp | pl.MakeTileGroupOp) -> str:
    return declared_name(maker) or "(unnamed)"


def _slots_of(maker: pl.MakeTileOp | pl.MakeTileGroupOp) -> Iterator[Slot]:
    name, size = _name(maker), pl.tile_type_of(maker.result).data.footprint
    if isinstance(maker, pl.MakeTileOp):
        yield Slot(maker, name, maker.addr.data, maker.addr.data + size, ())
        return
    for number, address in enumerate(maker.addrs):
        ids = tuple(id_.data for id_ in maker.mutex_ids.data[number]) if maker.mutex_ids else ()
        label = f"{name}[{number}]" if len(maker.addrs) > 1 else name
        yield Slot(maker, label, address.data, address.data + size, ids)


def _slots_in(kernel: pl.KernelOp, space: pl.MemorySpace) -> list[Slot]:
    """The slots of one memory space.

    Both sections have a copy of a tile made outside them. That of the space's core counts.
    """
    owner = Core.VECTOR if space is pl.MemorySpace.Vec else Core.CUBE
    makers: dict[object, pl.MakeTileOp | pl.MakeTileGroupOp] = {}
    for op in kernel.walk():
        if not isinstance(op, pl.MakeTileOp | pl.MakeTileGroupOp):
            continue
        if pl.tile_type_of(op.result).space is space:
            addresses = op.addr if isinstance(op, pl.MakeTileOp) else op.addrs
            key = (position_of(op), op.result.type, addresses)
            if key not in makers or core_of(op) is owner:
                makers[key] = op
    slots = (slot for maker in makers.values() for slot in _slots_of(maker))
    return sorted(slots, key=lambda slot: slot.start)


def _kernel_lines(kernel: pl.KernelOp, style: Style) -> Iterator[str]:
    for line in style.wrap(["kernel", kernel.sym_name.data, _place(kernel)]):
        yield style.paint(line, _BOLD)
    spaces = {space: slots for space in pl.SPACES if (slots := _slots_in(kernel, space))}
    if not spaces:
        yield "  no tiles"
    for space, slots in spaces.items():
        capacity = pl.SPACES[space].capacity
        makers = dict.fromkeys(slot.maker for slot in slots)
        marks = dict(zip(makers, zip(cycle(_KEYS), cycle(_COLOURS)), strict=False))
        stretches = list(_stretches(slots, capacity))
        used = sum(stretch.size for stretch in stretches if stretch.depth)
        yield ""
        yield from style.wrap(f"{space.name}: {_size(used)} of {_size(capacity)} in use".split())
        yield _bar(stretches, marks, style)
        yield style.paint("0x0" + f"{capacity:#x}".rjust(style.width - 3), _DIM)
        yield from _table(slots, marks, style)
        yield from _overlap_lines(slots, style)
        if space is pl.MemorySpace.Vec and any(ops_of_type(kernel, simt.LaunchOp)):
            note = f"SIMT threads, tiles must end at or below {_size(simt.TILE_LIMIT)}"
            is_broken = any(slot.end > simt.TILE_LIMIT for slot in slots)
            for line in style.wrap(["  with", *note.split()]):
                yield style.paint(line, _RED if is_broken else _DIM)


class Stretch(NamedTuple):
    """Bytes between two neighbouring edges of slots."""

    size: int
    depth: int
    """The number of slots that cover these bytes."""
    top: Slot | None
    """The covering slot that starts last."""
    opens: bool
    """Whether `top` starts at these bytes."""


def _stretches(slots: Sequence[Slot], capacity: int) -> Iterator[Stretch]:
    starting = {start: list(same) for start, same in groupby(slots, lambda slot: slot.start)}
    covering: list[Slot] = []
    for start, end in pairwise(sorted({0, capacity, *starting, *(slot.end for slot in slots)})):
        covering = [slot for slot in covering if slot.end > start] + starting.get(start, [])
        top = covering[-1] if covering else None
        yield Stretch(end - start, len(covering), top, start in starting)


def _share_cells(stretches: Sequence[Stretch], cells: int) -> list[int]:
    """The width of each stretch: to scale, but visible for as long as there is room."""
    least = [1 + (stretch.opens and stretch.depth > 1) for stretch in stretches]
    if sum(least) > cells:
        least = [0] * len(stretches)
    spare, total = cells - sum(least), sum(stretch.size for stretch in stretches)
    shares, position = [], 0
    for stretch, minimum in zip(stretches, least, strict=True):
        before, position = position, position + stretch.size
        shares.append(minimum + round(position * spare / total) - round(before * spare / total))
    return shares


def _bar(stretches: Sequence[Stretch], marks: Marks, style: Style) -> str:
    glyphs, parts = style.glyphs, []
    for stretch, cells in zip(stretches, _share_cells(stretches, style.width - 2), strict=True):
        key, colour = marks[stretch.top.maker] if stretch.top else ("", _DIM)
        fill = (glyphs.free, glyphs.used, glyphs.shared)[min(stretch.depth, 2)]
        text = (key if stretch.opens else "").ljust(cells, fill)[:cells]
        parts.append(style.paint(text, _RED if stretch.depth > 1 else colour) if text else "")
    return glyphs.edge + "".join(parts) + glyphs.edge


def _range(start: int, end: int) -> str:
    return f"{start:#07x}-{end:#07x}"


def _mutex(ids: Sequence[int]) -> str:
    return f"mutex {','.join(map(str, ids))}" if ids else "no mutex"


def _table(slots: Sequence[Slot], marks: Marks, style: Style) -> Iterator[str]:
    rows: list[tuple[Slot, list[str]]] = []
    unlisted = dict.fromkeys(marks, -_LISTED_SLOTS)
    for slot in slots:
        unlisted[slot.maker] += 1
        if unlisted[slot.maker] <= 0:
            spec = pl.tile_type_of(slot.maker.result).data
            cells = [
                f"  {marks[slot.maker][0]} {style.encodable(slot.name)}",
                _range(slot.start, slot.end),
                _size(spec.footprint),
                pl.shaped_text(spec.shape, spec.dtype),
                _mutex(slot.ids),
                _place(slot.maker),
            ]
            rows.append((slot, cells))
    widths = [max(map(_columns, column)) for column in zip(*(row for _, row in rows), strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) > style.width:  # The heading names the file.
        for _, row in rows:
            row[-1] = re.sub(".*:", "line ", row[-1])
    for slot, row in rows:
        pairs = zip(row, widths, strict=True)
        first, *rest = style.wrap([cell + " " * (n - _columns(cell)) for cell, n in pairs], "  ")
        yield from (first[:2] + style.paint(*marks[slot.maker]) + first[3:], *rest)
    for maker, count in unlisted.items():
        if count > 0:
            yield from style.wrap(["  and", *f"{count} more slots of {_name(maker)}".split()])


def _overlaps(slots: Sequence[Slot]) -> Iterator[tuple[Slot, Slot]]:
    """The pairs of slots that overlap.

    Of a group whose slots overlap each other, only the latest is paired with what follows.
    """
    latest: dict[object, Slot] = {}
    for slot in slots:
        latest = {maker: earlier for maker, earlier in latest.items() if earlier.end > slot.start}
        yield from ((earlier, slot) for earlier in latest.values())
        latest[slot.maker] = slot


def _overlap_lines(slots: Sequence[Slot], style: Style) -> Iterator[str]:
    overlaps = _overlaps(slots)
    for _, (earlier, later) in zip(range(_LISTED_OVERLAPS), overlaps, strict=False):
        common = sorted({*earlier.ids} & {*later.ids})
        pieces = [
            f"  {style.glyphs.shared} {earlier.name}",
            "overlaps",
            later.name,
            f"at {_range(later.start, min(earlier.end, later.end))},",
            f"both under {_mutex(common)}" if common else "with no mutex in common",
        ]
        yield from (style.paint(line, "" if common else _RED) for line in style.wrap(pieces))
    if count := sum(1 for _ in overlaps):
        yield from style.wrap(["  and", str(count), "more", "overlaps"])
