"""What elementwise tile ops share: checking and finding their operands, and calling their loop.

A module holds one such prologue per signature, so that each op is one call.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from itertools import combinations
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.loops import LoopArguments, LoopOperand
from pypto_mlir.lowering.elision import deferred_copies, memory, streaming
from pypto_mlir.lowering.elision.deferred_copies import Copy
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.library import coalescing
from pypto_mlir.lowering.library.elementwise_loop import (
    AccessPattern,
    LoopBody,
    OperandKind,
    Signature,
    loop_function,
    units,
)

_LONGEST = 16 * abi.VEC_BYTES
"""An extent that leaves Vec memory even if it counts bits, yet makes no size that can wrap."""
_SAVED_AREA = abi.SCRATCH_AREAS
"""The scratch area of the copy that `save` makes. Source `k` is copied to area `k + 1`."""


@dataclass(frozen=True)
class View:
    """How a loop finds element `(i, j)` of a tile."""

    tile: SSAValue
    repeats: int | None = None
    """The axis along which the first element stands for all."""
    is_mask: bool = False
    """Whether each byte holds eight elements each, which are booleans."""
    extents: Sequence[Val] | None = None
    """The part that is read. The body then gets a pair: the lanes, and which are inside it."""
    saved: bool = False

    @property
    def spec(self) -> pl.TileSpec:
        return pl.tile_type_of(self.tile).data

    @property
    def width(self) -> int:
        return 1 if self.is_mask else self.spec.dtype.width

    def byte_strides(self) -> list[int]:
        """The bytes between rows, and between the elements of a row, or its bytes if packed."""
        dtype = self.spec.dtype
        strides = [-(-stride * dtype.width // 8) for stride in self.spec.strides]
        return [0 if axis == self.repeats else stride for axis, stride in enumerate(strides)]


class Counter(NamedTuple):
    """A source that is `start` in column 0, and one more in each later column."""

    start: Val


class Scalar(NamedTuple):
    value: SSAValue
    dtype: DataType


Source = SSAValue | View | Counter
"""A source of a loop, as a rule gives it. A plain value is a tile or a scalar."""
Operand = View | Counter | Scalar


class Loop(NamedTuple):
    """One loop of a tile op: it sets `shape` elements of `out` to `body` of the sources."""

    body: LoopBody
    shape: Sequence[Val]
    out: View
    sources: list[Operand]

    @staticmethod
    def of(body: LoopBody, shape: Sequence[Val], out: SSAValue | View, *sources: Source) -> "Loop":
        """The loop of these operands. The body's `Lanes` have the dtype of `out`."""
        target = latest = out if isinstance(out, View) else View(out)
        operands: list[Operand] = []
        for source in sources:
            if isinstance(source, SSAValue):
                is_tile = isinstance(source.type, pl.TileType)
                # A scalar's type is that of the last tile before it.
                source = View(source) if is_tile else Scalar(source, latest.spec.dtype)
            latest = source if isinstance(source, View) else latest
            operands.append(source)
        return Loop(body, shape, target, operands)


single_loops = RuleTable[Callable[[FunctionContext, Any], Loop]]()
"""The loop of each op that is only one loop, and that a `pl.fused` can therefore hold."""


def single_loop(
    *classes: type[Operation],
) -> Callable[[Callable[[FunctionContext, Any], Loop]], None]:
    """Registers a function that describes the loop of some ops, and the rule that runs it."""

    def register(describe: Callable[[FunctionContext, Any], Loop]) -> None:
        @wraps(describe)
        def rule(cx: FunctionContext, op: Operation, *_: Any) -> None:
            _run(cx, describe(cx, op), is_last=True)

        single_loops.on(*classes)(describe)
        rules.on(*classes)(rule)

    return register


def map_elements(
    cx: FunctionContext,
    body: LoopBody,
    shape: Sequence[Val],
    out: SSAValue | View,
    *sources: Source,
    is_last: bool = True,
) -> None:
    """Runs a `Loop`, whose sources are all read first. Only an op's last may write to a tensor."""
    _run(cx, Loop.of(body, shape, out, *sources), is_last=is_last)


def _run(cx: FunctionContext, loop: Loop, *, is_last: bool) -> None:
    assert cx.op is not None
    destination = pl.destination_of(cx.op, loop.out.tile) if is_last else None
    call_loop(cx, loop.body, loop.shape, [loop.out], loop.sources, destination)


def call_loop(
    cx: FunctionContext,
    body: LoopBody,
    shape: Sequence[Val],
    outs: Sequence[View],
    sources: Sequence[Operand],
    destination: SSAValue | None,
    *,
    fused: bool = False,
) -> Val:
    """Calls a loop, whose first result may go to `destination`, and tells whether it ran.

    A `fused` loop runs only if each result is inside Vec memory and apart from every other tile.
    """
    operands = [*outs, *sources]
    is_packed = any(isinstance(view, View) and view.width < 8 for view in operands)
    by_columns = outs[0].spec.effective_layout is pl.TensorLayout.DN and not (is_packed or fused)

    def by_lines(pair: Sequence[Any]) -> Sequence[Any]:
        return pair[::-1] if by_columns else pair

    kinds, arguments = list[OperandKind](), list[Val | int]()
    for index, operand in enumerate(operands):
        if isinstance(operand, View):
            pitch, step = by_lines(operand.byte_strides())
            dtype, extents = operand.spec.dtype, operand.extents or []
            accesses = {0: AccessPattern.ONE_PER_LINE, dtype.size: AccessPattern.CONTIGUOUS}
            access, flags = (
                accesses.get(step, AccessPattern.STRIDED),
                (operand.saved, index < len(outs)),
            )
            kinds.append(OperandKind(access, dtype, operand.width, bool(extents), *flags))
            site = operands.index(operand) if fused else _site(cx, operand, by_columns=by_columns)
            arguments += [site, cx.lowered[operand.tile].address, pitch, step, *by_lines(extents)]
        elif isinstance(operand, Counter):
            kinds.append(OperandKind(AccessPattern.COUNTER, kinds[-1].dtype, kinds[-1].width))
            arguments.append(operand.start)
        else:
            kinds.append(OperandKind(AccessPattern.SCALAR, operand.dtype, operand.dtype.width))
            value = cx.lowered[operand.value]
            arguments.append(value.resize(8) if operand.dtype is DataType.BOOL else value)
    signature = Signature(kinds, body.strip, in_tensors=memory.is_enabled(cx))
    loop = loop_function(cx, body, signature, shared=not fused)
    copy, arguments = destination and cx.lowered[destination], [*by_lines(shape), *arguments]

    def run() -> list[Val]:
        address = address_of(copy.spilled().ptr) if copy else 0
        return [_prologue(cx, loop, address, *arguments, signature=signature, fused=fused)]

    if not copy or not coalescing.can_defer(signature):
        return run()[0]
    is_deferred = _try_to_defer(cx, loop, copy.ptr, *arguments, signature=signature, fused=fused)
    return cx.if_(is_deferred, lambda: [is_deferred], run)[0]


def save(cx: FunctionContext, tile: SSAValue, shape: Sequence[Val]) -> View:
    """A source that holds the tile's present elements through later loops of up to two sources."""
    view = View(tile)
    site, address = _site(cx, view, by_columns=False), cx.lowered[tile].address
    _save(cx, site, address, *view.byte_strides(), *shape, width=view.width)
    return replace(view, saved=True)


def _site(cx: FunctionContext, view: View, *, by_columns: bool) -> Val:
    assert cx.op is not None
    rows, columns = ("{1}", "{0}") if by_columns else ("{0}", "{1}")
    return cx.site(
        f"{cx.op.name} on valid shape [{rows}, {columns}] runs outside on-chip memory; the tile "
        f"is declared {list(view.spec.shape)}"
    )


def _size(pitch: Val, step: Val, lines: Val, length: Val, width: int) -> Val:
    """The bytes from the first element to the last."""
    last = (lines.smin(_LONGEST) - 1) * pitch + (units(length.smin(_LONGEST), width) - 1) * step
    return last + max(width // 8, 1)


def _is_inside(address: Val, size: Val) -> Val:
    return (address >= 0) & (address <= abi.VEC_BYTES - size)


@support("noinline")
def _save(cx: FunctionContext, site: Val, address: Val, *place: Val, width: int) -> None:
    pitch, step, rows, columns = place

    def copy() -> None:
        size = _size(pitch, step, rows, columns, width)
        cx.require(_is_inside(address, size), site, rows, columns)
        source = memory.vec_in_place(cx, Rect.run(address, size))
        cx.copy(cx.vec(_SAVED_AREA * abi.AREA_BYTES), source, size)

    cx.if_((rows > 0) & (columns > 0), copy)


def _is_for(destination: Copy, rect: Rect) -> Val:
    tile = destination.tile
    return tile.start.eq(rect.start) & tile.lines.eq(rect.lines) & tile.size.eq(rect.size)


@support("noinline", shared=True)
def _takes_destination(cx: FunctionContext, destination: Val, *parts: Val) -> Val:
    """Whether `destination`, the address of a `Copy` or 0, is for exactly a part of Vec memory."""

    def consider() -> list[Val]:
        copy = Copy(pointer_to(destination))
        fits = _is_for(copy, Rect(*parts))
        cx.if_(fits, lambda: deferred_copies.unshare_destination(cx, copy))
        return [fits]

    return cx.if_(destination.ne(0), consider, lambda: [cx.constant(0, i1)])[0]


class _Tile:
    """One tile operand: where it is in Vec memory, and where the loop is to find it."""

    def __init__(
        self, cx: FunctionContext, kind: OperandKind, arguments: Iterator[Val], *shape: Val
    ) -> None:
        self.cx, self.kind = cx, kind
        self.site, self.address, self.pitch, self.step = (next(arguments) for _ in range(4))
        self.extents = self.checked = list(shape)
        if kind.clipped:
            self.extents = [next(arguments).smin(extent).smax(0) for extent in shape]
            is_empty = self.extents[0].eq(0) | self.extents[1].eq(0)
            self.address = is_empty.select(0, self.address)
            self.extents = [is_empty.select(0, extent) for extent in self.extents]
            self.checked = [extent.smax(1) for extent in self.extents]
        lines, length = self.checked
        self.size = _size(self.pitch, self.step, lines, length, kind.width)
        self.rect = Rect.run(self.address, self.size)
        if kind.has_lines:
            self.rect = Rect(self.address, self.pitch, shape[0], shape[1] * kind.dtype.size)
        self.base, self.found_pitch = cx.vec(self.address), self.pitch
        self.in_tensor, self.ahead = cx.constant(0, i1), cx.constant(0)

    def is_clear_of(self, out: "_Tile") -> Val:
        """Whether writing `out` changes none of these elements before it is read."""
        kind, is_apart = self.kind, ~self.rect.hull_overlaps(out.rect)
        if (
            kind.access is out.kind.access is AccessPattern.CONTIGUOUS
            and kind.width == out.kind.width
        ):
            fits = out.extents[1] * kind.width <= out.pitch * 8
            return is_apart | (self.address.eq(out.address) & self.pitch.eq(out.pitch) & fits)
        return is_apart

    def is_itself_or_apart(self, out: "_Tile") -> Val:
        """The test of a fused loop, where a `site` is only a number that tells tiles apart."""
        is_apart = ~self.rect.hull_overlaps(out.rect)
        return is_apart if self.kind.written else is_apart | self.site.eq(out.site)

    def take_destination(self, destination: Val) -> None:
        """Aims a result at the tensor that is about to receive exactly these elements."""
        self.in_tensor = _takes_destination(self.cx, destination, *self.rect)

        def in_tensor() -> list[Val]:
            tensor = Copy(pointer_to(destination)).tensor
            return [pointer_to(tensor.start), tensor.step]

        self.base, self.found_pitch = self.cx.if_(
            self.in_tensor, in_tensor, lambda: [self.base, self.pitch]
        )

    def locate(self, is_clear: Val, scratch_area: int, overrun: Val) -> None:
        """Finds a source: in the tensor that it aliases, in Vec memory, or else in a copy."""
        cx, kind = self.cx, self.kind
        if kind.saved:
            self.base = cx.vec(_SAVED_AREA * abi.AREA_BYTES)
            return

        def in_place() -> Sequence[Val]:
            if kind.has_lines:
                return memory.vec_source(cx, self.rect, overrun * kind.dtype.size)
            return memory.vec_in_place(cx, self.rect), self.pitch, self.in_tensor, self.ahead

        def copied() -> list[Val]:
            copy = cx.vec(scratch_area * abi.AREA_BYTES)
            cx.copy(copy, memory.vec_in_place(cx, self.rect), self.size)
            return [copy, self.pitch, self.in_tensor, self.ahead]

        self.base, self.found_pitch, self.in_tensor, self.ahead = cx.if_(is_clear, in_place, copied)

    def make_room(self) -> None:
        """Readies the Vec memory of a result that does not go to a tensor."""

        def in_vec() -> None:
            memory.vec_in_place(self.cx, self.rect, overwritten=self.kind.has_lines)

        self.cx.if_(~self.in_tensor, in_vec)

    def describe(self, operand: LoopOperand) -> None:
        operand.assign(base=self.base, pitch=self.found_pitch)
        if self.kind.access is AccessPattern.STRIDED:
            operand.step.store(self.step)
        if self.kind.has_lines:
            operand.ahead.store(self.ahead)
        if self.kind.clipped:
            operand.assign(lines=self.extents[0], length=self.extents[1])


def _operands(
    cx: FunctionContext, signature: Signature, arguments: Sequence[Val], *shape: Val
) -> list["_Tile | Val"]:
    rest = iter(arguments)
    return [_Tile(cx, kind, rest, *shape) if kind.is_tile else next(rest) for kind in signature]


@support("inlinehint")
def _try_to_defer(
    cx: FunctionContext,
    loop: Val,
    destination: Val,
    lines: Val,
    length: Val,
    *arguments: Val,
    signature: Signature,
    fused: bool,
) -> Val:
    """Hands a loop to `coalescing` if all its tiles lie in tensors, and tells whether it did."""
    operands, copy = (
        _operands(cx, signature, arguments, lines, length),
        Copy(destination),
    )
    out, *sources = (operand for operand in operands if isinstance(operand, _Tile))
    is_possible = (lines > 0) & length.compare("ult", abi.VEC_BYTES) & _is_for(copy, out.rect)
    for source in sources:
        is_possible &= source.is_itself_or_apart(out) if fused else source.is_clear_of(out)

    def attempt() -> Sequence[Val]:
        deferred_copies.unshare_destination(cx, copy, is_deferred=True)
        places, are_aliases = {out: coalescing.Placed(copy.tensor, copy.buffer)}, is_possible
        for source in sources:
            overrun = signature.overrun(length) * source.kind.dtype.size
            exists, place, entry = deferred_copies.look_up(cx, source.rect, overrun)
            places[source] = coalescing.Placed(place, entry.buffer)
            are_aliases &= exists
        placed = [
            places[operand] if isinstance(operand, _Tile) else operand for operand in operands
        ]
        (is_deferred,) = cx.if_(
            are_aliases,
            lambda: [coalescing.defer(cx, loop, signature, placed, length)],
            lambda: [are_aliases],
        )
        cx.if_(is_deferred, lambda: deferred_copies.defer(cx, copy))
        return [is_deferred]

    return cx.if_(is_possible, attempt, lambda: [is_possible])[0]


@support("noinline")
def _prologue(
    cx: FunctionContext,
    loop: Val,
    destination: Val,
    lines: Val,
    length: Val,
    *arguments: Val,
    signature: Signature,
    fused: bool,
) -> Val:
    operands, true = _operands(cx, signature, arguments, lines, length), cx.constant(1, i1)
    tiles = [operand for operand in operands if isinstance(operand, _Tile)]
    outs = [tile for tile in tiles if tile.kind.written]
    sources, can_run = tiles[len(outs) :], (lines > 0) & (length > 0)
    if fused:
        for tile in tiles:
            can_run &= _is_inside(tile.address, tile.size)
        for out in outs:
            size = out.rect.size if out.kind.has_lines else out.kind.dtype.size
            can_run &= lines.eq(1) | (out.pitch >= size)
        for out, other in combinations(tiles, 2):
            if out.kind.written:
                can_run &= other.is_itself_or_apart(out)

    def streams() -> list[Val]:
        copy = Copy(pointer_to(destination))
        result = streaming.is_worth_streaming(copy.tensor, copy.buffer.size)
        for source in sources:  # The lines that it has read are in the cache anyway.
            result &= address_of(source.base).ne(copy.tensor.start)
        return [result]

    def run() -> None:
        for tile in () if fused else tiles:
            cx.require(_is_inside(tile.address, tile.size), tile.site, *tile.checked)
        if memory.is_enabled(cx) and outs[0].kind.has_lines:
            outs[0].take_destination(destination)
        for area, source in enumerate(sources, 1):
            is_clear = true if fused else source.is_clear_of(outs[0])
            source.locate(is_clear, area, signature.overrun(length))
        for out in outs:
            out.make_room()
        passed = LoopArguments(cx.stack(LoopArguments.operands.end(len(signature))))
        passed.assign(lines=lines, length=length, in_tensor=outs[0].in_tensor.resize(64))
        passed.streams.store(cx.if_(outs[0].in_tensor, streams, lambda: [~true])[0].resize(64))
        for index, operand in enumerate(operands):
            if isinstance(operand, _Tile):
                operand.describe(passed.operands[index])
            else:
                passed.operands[index].base.store(operand)
        cx.call_pointer(loop, cx.core, passed.ptr)
        cx.if_(
            outs[0].in_tensor,
            lambda: deferred_copies.defer(cx, Copy(pointer_to(destination))),
        )

    cx.if_(can_run, run)
    return can_run
