"""Elementwise tile ops as loops: how a rule describes one, and its call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering.elision import memory
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library import coalescing
from pypto_mlir.lowering.library.elementwise_loop import LoopBody, loop_function
from pypto_mlir.lowering.library.loop_signatures import AccessPattern, OperandKind, Signature
from pypto_mlir.lowering.pl.loop_prologue import run_loop, save_tile, try_to_defer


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
        return [run_loop(cx, loop, address, *arguments, signature=signature, fused=fused)]

    if not copy or not coalescing.can_defer(signature):
        return run()[0]
    is_deferred = try_to_defer(cx, loop, copy.ptr, *arguments, signature=signature, fused=fused)
    return cx.if_(is_deferred, lambda: [is_deferred], run)[0]


def save(cx: FunctionContext, tile: SSAValue, shape: Sequence[Val]) -> View:
    """A source that holds the tile's present elements through later loops of up to two sources."""
    view = View(tile)
    site, address = _site(cx, view, by_columns=False), cx.lowered[tile].address
    save_tile(cx, site, address, *view.byte_strides(), *shape, width=view.width)
    return replace(view, saved=True)


def _site(cx: FunctionContext, view: View, *, by_columns: bool) -> Val:
    assert cx.op is not None
    rows, columns = ("{1}", "{0}") if by_columns else ("{0}", "{1}")
    return cx.site(
        f"{cx.op.name} on valid shape [{rows}, {columns}] runs outside on-chip memory; the tile "
        f"is declared {list(view.spec.shape)}"
    )
