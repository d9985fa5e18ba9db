"""The threads' shadow memory: for each cell of a page, a few stamps of each kind of access.

A cell is as large as the smallest element that has been accessed in its page. A plane has one stamp
for each cell, and is made at its first use. Each kind has three planes: the latest access, the
latest that this has displaced from another block, and the latest from its own block with no barrier
between the two. Where only barriers order threads, an access that races with any races with one
of these three. Nothing is ever cleared, since each stamp is of a real access.

A page starts with no planes. While consecutive threads take consecutive cells, and displace only
what plainly precedes them, it keeps runs instead. An elementwise kernel thus needs little memory.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum

from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.intervals import Interval, IntervalSet
from pypto_mlir.lowering.checks.threads.races.stamps import KINDS, Stamp, by_kind
from pypto_mlir.lowering.checks.threads.races.state import allocate
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import each_set_bit

PAGE_BITS = 12
PAGE_BYTES = 1 << PAGE_BITS
_MOST_RUNS = PAGE_BYTES // WARP_SIZE + 1
_MARGIN = WARP_SIZE * abi.WORD_BYTES
"""The bytes on either side of a plane, so that a warp's vector may reach past its page."""


class Plane(IntEnum):
    LATEST = 0
    RIVAL = 1
    FOREIGN = 2


_PLANE_BITS = 2


def plane_of(kind: Val, plane: Plane) -> Val:
    return (kind << _PLANE_BITS) + plane


def kind_of(plane: Val) -> Val:
    return plane >> _PLANE_BITS


def planes_against(kind: Val) -> Val:
    """A bit for each plane whose accesses conflict with one of this kind."""

    def planes(mode: Mode) -> int:
        kinds = (k for k, other in enumerate(KINDS) if mode.conflicts_with(other, are_scalar=True))
        return sum(1 << (k << _PLANE_BITS) + plane for k in kinds for plane in Plane)

    return by_kind(kind, planes)


class Page(abi.Record):
    number = abi.Word()
    shift = abi.Word()
    """The logarithm of a cell's bytes."""
    present = abi.Word()
    """A bit for each plane that exists, or that its runs stand for."""
    prepared = abi.Word()
    """The `Block.launch` for which `exposed` holds, or 0."""
    exposed = abi.Word()
    """A bit for each kind that may race here with an op of another pipe or core."""
    visitor = abi.Word()
    """The `Block.launch` that has come here last, or 0."""
    is_shared = abi.Word()
    """Whether threads of several cores have."""
    is_expanded = abi.Word()
    """Whether it has planes in place of runs."""
    planes = abi.Array(abi.Pointer(), len(KINDS) << _PLANE_BITS)
    runs = abi.Array(abi.Nested(IntervalSet), len(KINDS))
    """The latest accesses of each kind. A cell's stamp is its index plus the interval's time."""

    @property
    def cx(self) -> FunctionContext:
        return self.ptr.builder

    @property
    def origin(self) -> Val:
        return self.number.load() << PAGE_BITS

    def cell(self, plane: Val, index: Val) -> Val:
        """The address of a stamp in a plane that exists."""
        return self.planes[plane].load().at(index * abi.WORD_BYTES)

    def open_cell(self, plane: Val, index: Val) -> Val:
        """The address of a stamp, in a plane that is made if need be."""
        is_missing = self.cx.unlikely(~exists(self.planes[plane].load()))
        self.cx.if_(is_missing, lambda: _add_plane(self.cx, self.ptr, plane))
        return self.cell(plane, index)

    def expand(self) -> None:
        self.cx.if_(
            self.cx.unlikely(self.is_expanded.load().eq(0)), lambda: _expand(self.cx, self.ptr)
        )

    def each_plane(
        self, wanted: Val, visit: Callable[..., Sequence[Val] | None], initial: Sequence[Val] = ()
    ) -> Sequence[Val]:
        return each_set_bit(self.cx, self.present.load() & wanted, visit, initial)


def _cells(page: Page) -> Val:
    return page.cx.constant(PAGE_BYTES) >> page.shift.load()


@support("noinline", shared=True)
def _add_plane(cx: FunctionContext, pointer: Val, plane: Val) -> None:
    page = Page(pointer)
    memory = allocate(cx, _cells(page) * abi.WORD_BYTES + 2 * _MARGIN)
    page.planes[plane].store(memory.at(_MARGIN))
    page.present.store(page.present.load() | (cx.constant(1) << plane))


@support("noinline", shared=True)
def _expand(cx: FunctionContext, pointer: Val) -> None:
    page = Page(pointer)

    def expand_plane(plane: Val) -> None:
        def fill(run: Interval) -> None:
            cx.for_(run.start, run.end, 1, lambda at: page.cell(plane, at).store(run.time + at))

        _add_plane(cx, pointer, plane)
        page.runs[kind_of(plane)].scan(cx.constant(0), _cells(page), fill)

    page.each_plane(cx.constant(-1), expand_plane)
    page.is_expanded.store(1)


def add_run(page: Page, kind: Val, run: Interval, barrier: Val) -> Val:
    """Records a run, unless that takes planes. Gives whether it has."""
    cx, own = page.cx, plane_of(kind, Plane.LATEST)
    own_bit, runs, fits = cx.constant(1) << own, page.runs[kind], cx.stack(abi.WORD_BYTES)

    def compare(old: Interval) -> None:
        # What holds for the first cell that two runs share holds for the others too.
        cell = old.start.smax(run.start)
        is_before = Stamp(old.time + cell).plainly_precedes(Stamp(run.time + cell), barrier)
        fits.store(fits.load() & is_before.resize(64))

    def search(plane: Val) -> None:
        others = page.runs[kind_of(plane)]

        def scan() -> None:
            others.scan(others.seek(run.start + 1), run.end, compare)

        cx.if_(others.get(others.length.load() - 1).end > run.start, scan)

    def insert() -> None:
        runs.insert(run)
        page.present.store(page.present.load() | own_bit)

    fits.store((runs.length.load() < _MOST_RUNS).resize(64))
    page.each_plane(planes_against(kind) | own_bit, search)
    cx.if_(fits.load().ne(0), insert)
    return fits.load().ne(0)


@support("noinline", shared=True)
def split_cells(cx: FunctionContext, pointer: Val, shift: Val) -> None:
    """Gives a page smaller cells."""
    page = Page(pointer)
    page.expand()
    steps = page.shift.load() - shift
    page.shift.store(shift)

    def split_plane(plane: Val) -> None:
        old = page.planes[plane].load()
        _add_plane(cx, pointer, plane)

        def copy(index: Val) -> None:
            page.cell(plane, index).store(old.at((index >> steps) * abi.WORD_BYTES).load())

        cx.for_(0, _cells(page), 1, copy, plain=True)

    page.each_plane(cx.constant(-1), split_plane)
