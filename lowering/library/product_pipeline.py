"""Software pipelining of products: each is computed while the next one's operands are widened.

Only an access to Acc can tell when a product is computed. So a core has up to two under way:

- The *gathered* one has aliases for operands. Products that go on along K are joined to it, so that
  thin tiles share the cost of the steps that follow.
- The *pending* one has its operands in buffers. It is computed when the next takes its place.

An alias is widened straight from its tensor, by side jobs; or not at all, if a buffer holds it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import BLOCK_BYTES, MemorySpace
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library import cube_aliases, gemm, panels, side_jobs, widening
from pypto_mlir.lowering.library.cube_aliases import Area, Lines, Space
from pypto_mlir.lowering.library.layouts import round_up
from pypto_mlir.lowering.library.side_jobs import cube_state
from pypto_mlir.lowering.library.widening import LINE_BYTES, LINEWISE_DTYPES, STRIP, strips_of

_SPACES = (MemorySpace.Left, MemorySpace.Right)
_IN_TILE = -1
"""The `line_step` of a gathered operand that has to be widened from its tile."""
_MOST_STEPS = 64
"""The longest K of products that are joined. More would delay the start of the pipeline."""
_MOST_LINES = 256
"""Their most rows or columns, with which they still fit the buffers and the queue."""
_THIN_LINES = 64
"""The most rows or columns of an operand that is worth keeping in a panel."""


class Kind(NamedTuple):
    """What is fixed about a product: its dtypes, and whether its kernel uses the spool."""

    left: DataType
    right: DataType
    drains: bool

    @staticmethod
    def of(op: pl.ProductOp) -> "Kind":
        left, right = (pl.tile_type_of(op.tiles[role]).dtype for role in ("lhs", "rhs"))
        return Kind(left, right, any(map(hints.DEFERS_ATOMIC_ADDS.is_on, ancestors(op))))

    @property
    def number(self) -> int:
        left, right = map(list(DataType).index, (self.left, self.right))
        return 1 + left * len(DataType) + right

    def __str__(self) -> str:
        return "_".join(map(str, self))


class _Operand(NamedTuple):
    """The left (0) or right (1) operand, with a row for each row or column of the result."""

    cx: FunctionContext
    side: int
    dtype: DataType
    address: Val
    extent: Val
    k: Val

    @property
    def record(self) -> abi.cube.Operand:
        return cube_state(self.cx.core).operands[self.side]

    @property
    def area(self) -> Area:
        """All that widening may read."""
        rows = round_up(self.extent, STRIP)
        columns = round_up(self.k, cube_aliases.granule(self.dtype.size))
        return Area(self.address, rows, rows, columns)

    def look_up(self) -> tuple[Val, Lines]:
        """Whether it can be widened from a tensor, and if so from where."""
        area, size = self.area, self.dtype.size
        is_alias, lines = cube_aliases.look_up(self.cx, _SPACES[self.side], area, size)
        if self.dtype.is_int() and self.side == 0:
            is_alias &= self.k.eq(area.columns)  # Or the rest of the last run must be zeroed.
        return is_alias, lines

    def suits_jobs(self, lines: Lines) -> Val:
        """Whether the tensor's lines run along the words of a strip."""
        return lines.is_crossed.eq(self.side) & (self.dtype in LINEWISE_DTYPES)

    def needs_tile(self, lines: Lines) -> Val:
        """Whether an alias has to be copied to its tile before it can be widened."""
        return ~self.suits_jobs(lines) & (lines.is_crossed.ne(0) | (self.side == 0))

    def _guess_distance(self, lines: Lines) -> Val:
        """The likely distance to this side's next source: a steady one, or else on along K."""
        record, source = self.record, address_of(lines.source)
        distance = source - record.last_source.load()
        is_steady = distance.eq(record.last_distance.load())
        record.assign(last_source=source, last_distance=distance)
        onward = lines.shifted(self.k.like(0), self.k, self.dtype.size)
        return is_steady.select(distance, address_of(onward.source) - source)

    def _add_jobs(self, lines: Lines, to: Val) -> None:
        cx, size, steps = self.cx, self.dtype.size, widening.steps_per_strip(self.dtype)
        extents = strips_of(self.extent), strips_of(self.k, steps)
        if self.side == 0:
            (bands, strips), (height, width) = extents, (STRIP, steps)
            pitch, second = widening.left_pitch(self.extent), cx.constant(STRIP)
        else:
            (strips, bands), (height, width) = extents, (steps, STRIP)
            pitch, second = widening.right_pitch(self.k, self.dtype), lines.line_step * STRIP
        has_pairs = (strips > 1).resize(64)
        self.record.stream.assign(
            line_step=lines.line_step,
            second=second if self.dtype.is_int() else lines.run_step,
            next_source=lines.offset(0, has_pairs * width, size),
            next_target=has_pairs * pitch,
            ahead=self._guess_distance(lines),
        )

        def job(band: Val, pair: Val) -> list[Val]:
            strip = (pair * 2).smin(strips - 1 - has_pairs)  # An odd one repeats its neighbour.
            target = to.at(strip * pitch + band * (STRIP * LINE_BYTES))
            return [lines.at(band * height, strip * width, size), address_of(target)]

        side_jobs.add(cx, self.side, bands, strips_of(strips, 2), job)

    def _add_prefetches(self, lines: Lines) -> None:
        cx, is_crossed = self.cx, lines.is_crossed.ne(0)
        count = is_crossed.select(self.k, self.extent)
        size = is_crossed.select(self.extent, self.k) * self.dtype.size
        cx.if_(
            lines.run_step.eq(BLOCK_BYTES),
            lambda: side_jobs.add_prefetches(cx, *lines[:2], count, size, side=self.side),
        )

    def stage(self, kind: Kind) -> Callable[[], None]:
        """Queues what side jobs can do for the gathered operand. The result does the rest."""
        cx, side, dtype, address, extent, k = self
        lines = Lines.of(self.record.gathered)
        is_alias = lines.line_step.ne(_IN_TILE)
        form, size = self.area.form(kind.number), widening.size_of(side, extent, k, dtype)
        to, is_held = panels.place_for(cx, side, is_alias, lines, form, size, extent <= _THIN_LINES)
        by_jobs = is_alias & self.suits_jobs(lines)

        def queue() -> None:
            cx.if_(by_jobs, lambda: self._add_jobs(lines, to), lambda: self._add_prefetches(lines))

        def widen() -> None:
            tile = Space.of(cx.core, _SPACES[side]).memory.at(address)
            steps = self.area.columns  # A panel gives this piece to any `k` with the same area.
            cx.if_(
                is_alias if side else cx.constant(0, i1),
                lambda: widening.widen_right(cx, to, *lines[:3], steps, extent, dtype=dtype),
                lambda: widening.widen_tile(cx, side, to, tile, extent, k, dtype),
            )

        def complete() -> None:
            cx.if_(~is_held & ~by_jobs, widen)
            self.record.buffer.store(to)

        cx.if_(is_alias & ~is_held, queue)
        return complete


def _operands(
    cx: FunctionContext, kind: Kind, addresses: list[Val], m: Val, k: Val, n: Val
) -> list[_Operand]:
    sides = enumerate(zip((kind.left, kind.right), addresses, (m, n), strict=True))
    return [_Operand(cx, side, *parts, k) for side, parts in sides]


@support("noinline", shared=True)
def _advance(cx: FunctionContext, *, kind: Kind) -> None:
    state = cube_state(cx.core)
    addresses = [operand.address.load() for operand in state.operands]
    m, k, n = (field.load() for field in (state.gathered.m, state.gathered.k, state.gathered.n))
    completions = [operand.stage(kind) for operand in _operands(cx, kind, addresses, m, k, n)]
    _compute_pending(cx, kind)
    side_jobs.run_rest(cx, kind.left)
    for complete in completions:
        complete()
    cx.copy(state.pending.ptr, state.gathered.ptr, state.gathered.SIZE)
    state.gathered.kind.store(0)


def advance(cx: FunctionContext, kind: Kind) -> None:
    """Makes the gathered product the pending one, if there is one of this kind."""
    is_due = cube_state(cx.core).gathered.kind.load().eq(kind.number)
    cx.if_(is_due, lambda: _advance(cx, kind=kind))


def _compute_pending(cx: FunctionContext, kind: Kind) -> None:
    is_due = cube_state(cx.core).pending.kind.load().eq(kind.number)
    cx.if_(is_due, lambda: gemm.accumulate_pending(cx, dtype=kind.right, drains=kind.drains))


@support("noinline", shared=True)
def finish(cx: FunctionContext, *, kind: Kind) -> None:
    """Computes the products of one kind that are under way, which ends their chain."""
    advance(cx, kind)
    _compute_pending(cx, kind)
    side_jobs.clear(cx)
    panels.end_chain(cx)


@support("noinline", shared=True)
def finish_for_store(cx: FunctionContext, *lines: Val, kind: Kind) -> None:
    """Does so too, and meanwhile prefetches lines that `side_jobs.add_prefetches` takes."""
    advance(cx, kind)
    side_jobs.add_prefetches(cx, *lines, side=0)
    finish(cx, kind=kind)


def is_under_way(cx: FunctionContext, kind: Kind) -> Val:
    gathered, pending = cube_state(cx.core).gathered, cube_state(cx.core).pending
    return gathered.kind.load().eq(kind.number) | pending.kind.load().eq(kind.number)


@support("noinline", shared=True)
def submit(
    cx: FunctionContext,
    dst: Val,
    lhs: Val,
    rhs: Val,
    m: Val,
    k: Val,
    n: Val,
    adds: Val,
    *,
    kind: Kind,
    widths: int,
) -> None:
    """Takes a product, while none of another kind is under way. `lhs` and `rhs` are addresses."""
    gathered, operands = cube_state(cx.core).gathered, _operands(cx, kind, [lhs, rhs], m, k, n)
    found, done = [operand.look_up() for operand in operands], gathered.k.load()
    shape = {"kind": cx.constant(kind.number), "m": m, "n": n, "chunk": k}
    goes_on = adds & address_of(gathered.dst.load()).eq(address_of(dst))
    for name, value in shape.items():
        goes_on &= getattr(gathered, name).load().eq(value)
    for operand, (is_alias, lines) in zip(operands, found, strict=True):
        expected = Lines.of(operand.record.gathered).shifted(done.like(0), done, kind.left.size)
        goes_on &= is_alias & lines.equals(expected)

    def begin() -> None:
        advance(cx, kind)
        gathered.assign(**shape, dst=dst, k=k, adds=adds.resize(64))
        can_wait = (k & (cube_aliases.granule(kind.left.size) - 1)).eq(0)
        for operand, (is_alias, lines) in zip(operands, found, strict=True):
            in_tile = ~is_alias | operand.needs_tile(lines)
            space, area = Space.of(cx.core, _SPACES[operand.side]), operand.area
            bounds = area.address, area.end(kind.left.size)
            cx.if_(in_tile, partial(cube_aliases.vacate, cx, space, *bounds, False, widths))
            step = in_tile.select(_IN_TILE, lines.line_step)
            lines._replace(line_step=step).store(operand.record.gathered)
            operand.record.address.store(operand.address)
            can_wait &= ~in_tile & (operand.extent <= _MOST_LINES)
        cx.if_(~can_wait, lambda: _advance(cx, kind=kind))

    cx.if_(goes_on, lambda: gathered.k.store(done + k), begin)
    cx.if_(gathered.k.load() + k > _MOST_STEPS, lambda: advance(cx, kind))


def take_operands(cx: FunctionContext, kind: Kind) -> list[Val]:
    """Widens the operands of the product just submitted, for the caller to change them."""
    advance(cx, kind)
    panels.forget_latest(cx)
    return [operand.buffer.load() for operand in cube_state(cx.core).operands]
