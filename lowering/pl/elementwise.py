"""Elementwise tile ops: checking their operands, finding them, and handing them to a sweep.

A module holds one function per form of operands, so that each op is one call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies
from pypto_mlir.lowering.emit.builder import Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library import coalescing
from pypto_mlir.lowering.library.elementwise_loop import (
    Access,
    Form,
    Forms,
    Formula,
    Table,
    Word,
    sweep_of,
    units,
)

_LONGEST = 16 * abi.VEC_BYTES
"""So many elements leave Vec memory even if they are bits, yet no size made of them can wrap."""
_SAVED_AREA = abi.SCRATCH_AREAS
"""Holds the copy that `save` makes. Source `k` of a loop is copied to area `k + 1`."""


@dataclass(frozen=True)
class View:
    """How a loop finds element `(i, j)` of a tile."""

    tile: SSAValue
    repeats: int | None = None
    """The axis along which the first element stands for all."""
    is_mask: bool = False
    """Its bytes hold eight elements each, which are booleans."""
    extents: Sequence[Val] | None = None
    """Only so much is read. The formula gets a pair: the lanes, and which of them are inside."""
    saved: bool = False

    @property
    def spec(self) -> pl.TileSpec:
        return pl.tile_type_of(self.tile).data

    @property
    def width(self) -> int:
        return 1 if self.is_mask else self.spec.dtype.width

    def byte_strides(self) -> list[int]:
        """Between rows, and between the elements of a row, or its bytes if they are packed."""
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
"""A plain value is a tile or a scalar."""
Operand = View | Counter | Scalar


class Step(NamedTuple):
    """One loop of a tile op."""

    formula: Formula
    shape: Sequence[Val]
    out: View
    sources: list[Operand]


def map_elements(
    cx: FunctionContext,
    formula: Formula,
    shape: Sequence[Val],
    out: SSAValue | View,
    *sources: Source,
    is_last: bool = True,
) -> None:
    """Sets `shape` elements of `out` to `formula` of the sources, which are all read first.

    The formula's `Lanes` have the dtype of `out`. Only an op's last loop may write to a tensor.
    """
    target = latest = out if isinstance(out, View) else View(out)
    operands: list[Operand] = []
    for source in sources:
        if isinstance(source, SSAValue):
            is_tile = isinstance(source.type, pl.TileType)
            # A scalar's type is that of the last tile before it.
            source = View(source) if is_tile else Scalar(source, latest.spec.dtype)
        latest = source if isinstance(source, View) else latest
        operands.append(source)
    if cx.fused_steps is not None:
        cx.fused_steps.append(Step(formula, shape, target, operands))
    else:
        offer = cx.offers.pop(target.tile, None) if is_last else None
        run_sweep(cx, formula, shape, [target], operands, offer)


def run_sweep(
    cx: FunctionContext,
    formula: Formula,
    shape: Sequence[Val],
    outs: Sequence[View],
    sources: Sequence[Operand],
    offer: Val | None,
    *,
    fused: bool = False,
) -> Val:
    """The offer is for the first destination. Gives whether it ran, which if `fused` it does only
    where each destination is inside Vec memory and apart from every other tile."""
    operands = [*outs, *sources]
    is_packed = any(isinstance(view, View) and view.width < 8 for view in operands)
    by_columns = outs[0].spec.effective_layout is pl.TensorLayout.DN and not is_packed
    order = -1 if by_columns else 1
    forms, arguments = list[Form](), list[Val | int]()
    for index, operand in enumerate(operands):
        if isinstance(operand, View):
            pitch, step = operand.byte_strides()[::order]
            dtype, extents = operand.spec.dtype, operand.extents or []
            accesses = {0: Access.ONE_PER_LINE, dtype.size: Access.CONTIGUOUS}
            access, flags = accesses.get(step, Access.STRIDED), (operand.saved, index < len(outs))
            forms.append(Form(access, dtype, operand.width, bool(extents), *flags))
            site = operands.index(operand) if fused else _site(cx, operand, order)
            arguments += [site, cx.lowered[operand.tile].address, pitch, step, *extents[::order]]
        elif isinstance(operand, Counter):
            forms.append(Form(Access.COUNTER, *forms[-1][1:3]))
            arguments.append(operand.start)
        else:
            forms.append(Form(Access.SCALAR, operand.dtype, operand.dtype.width))
            arguments.append(cx.lowered[operand.value])
    sweep = sweep_of(cx, formula, Forms(forms))
    record = 0 if offer is None else address_of(offer)
    return _tile(cx, sweep, record, *shape[::order], *arguments, forms=Forms(forms), fused=fused)


def save(cx: FunctionContext, tile: SSAValue, shape: Sequence[Val]) -> View:
    """A source that holds the tile's present elements through later loops of up to two sources."""
    view = View(tile)
    site, address = _site(cx, view, 1), cx.lowered[tile].address
    _save(cx, site, address, *view.byte_strides(), *shape, width=view.width)
    return replace(view, saved=True)


def _site(cx: FunctionContext, view: View, order: int) -> Val:
    assert cx.op is not None
    rows, columns = ("{0}", "{1}")[::order]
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
        deferred_copies.recall(cx, deferred_copies.run_of(address, size))
        cx.copy(cx.vec(_SAVED_AREA * abi.AREA_BYTES), cx.vec(address), size)

    cx.if_((rows > 0) & (columns > 0), copy)


@support("noinline")
def _takes_offer(cx: FunctionContext, offer: Val, *area: Val) -> Val:
    def consider() -> list[Val]:
        loan, wanted = deferred_copies.Loan(pointer_to(offer)), deferred_copies.Area(*area)
        tile = loan.tile
        fits = tile.start.eq(wanted.start) & tile.lines.eq(wanted.lines) & tile.size.eq(wanted.size)
        cx.if_(fits, lambda: deferred_copies.make_way_for(cx, loan))
        return [fits]

    return cx.if_(offer.ne(0), consider, lambda: [cx.constant(0, i1)])[0]


class _Tile:
    """One tile operand: where it is in Vec memory, and where the sweep is to find it."""

    def __init__(
        self, cx: FunctionContext, form: Form, arguments: Iterator[Val], *shape: Val
    ) -> None:
        self.cx, self.form = cx, form
        self.site, self.address, self.pitch, self.step = (next(arguments) for _ in range(4))
        self.extents = self.checked = list(shape)
        if form.clipped:
            self.extents = [next(arguments).smin(extent).smax(0) for extent in shape]
            is_empty = self.extents[0].eq(0) | self.extents[1].eq(0)
            self.address = is_empty.select(0, self.address)
            self.extents = [is_empty.select(0, extent) for extent in self.extents]
            self.checked = [extent.smax(1) for extent in self.extents]
        lines, length = self.checked
        self.size = _size(self.pitch, self.step, lines, length, form.width)
        self.area = deferred_copies.run_of(self.address, self.size)
        if form.has_lines:
            self.area = deferred_copies.Area(
                self.address, self.pitch, shape[0], shape[1] * form.dtype.size
            )
        self.base, self.found_pitch = cx.vec(self.address), self.pitch
        self.in_tensor = cx.constant(0, i1)

    def is_clear_of(self, out: "_Tile") -> Val:
        """Whether writing `out` changes none of these elements before it is read."""
        form, is_apart = self.form, ~self.area.reaches(out.area)
        if form.access is out.form.access is Access.CONTIGUOUS and form.width == out.form.width:
            fits = out.extents[1] * form.width <= out.pitch * 8
            return is_apart | (self.address.eq(out.address) & self.pitch.eq(out.pitch) & fits)
        return is_apart

    def take_offer(self, offer: Val) -> None:
        """Aims a destination at the tensor that is about to receive exactly these elements."""
        self.in_tensor = _takes_offer(self.cx, offer, *self.area)

        def in_tensor() -> list[Val]:
            tensor = deferred_copies.Loan(pointer_to(offer)).tensor
            return [pointer_to(tensor.start), tensor.step]

        self.base, self.found_pitch = self.cx.if_(
            self.in_tensor, in_tensor, lambda: [self.base, self.pitch]
        )

    def locate(self, is_clear: Val, scratch_area: int, strip: int) -> None:
        """Finds a source: where it is lent, in Vec memory, or if it must be in a copy."""
        cx, form = self.cx, self.form
        if form.saved:
            self.base = cx.vec(_SAVED_AREA * abi.AREA_BYTES)
            return

        def in_place() -> Sequence[Val]:
            if form.has_lines:
                return deferred_copies.find(
                    cx, self.area, -self.area.size & (strip * form.dtype.size - 1)
                )
            deferred_copies.recall(cx, self.area)
            return self.base, self.pitch, self.in_tensor

        def copied() -> list[Val]:
            deferred_copies.recall(cx, self.area)
            copy = cx.vec(scratch_area * abi.AREA_BYTES)
            cx.copy(copy, self.base, self.size)
            return [copy, self.pitch, self.in_tensor]

        self.base, self.found_pitch, self.in_tensor = cx.if_(is_clear, in_place, copied)

    def words(self) -> dict[Word, Val]:
        words = {Word.BASE: self.base, Word.PITCH: self.found_pitch}
        if self.form.access is Access.STRIDED:
            words[Word.STEP] = self.step
        if self.form.written:
            words[Word.IN_TENSOR] = self.in_tensor.resize(64)
        if self.form.clipped:
            words[Word.LINES], words[Word.LENGTH] = self.extents
        return words


@support("noinline")
def _tile(
    cx: FunctionContext,
    sweep: Val,
    offer: Val,
    lines: Val,
    length: Val,
    *arguments: Val,
    forms: Forms,
    fused: bool,
) -> Val:
    rest, true = iter(arguments), cx.constant(1, i1)
    operands: list[Any] = [
        _Tile(cx, form, rest, lines, length) if form.is_tile else next(rest) for form in forms
    ]
    tiles = [operand for operand in operands if isinstance(operand, _Tile)]
    outs = [tile for tile in tiles if tile.form.written]
    sources, can_run = tiles[len(outs) :], (lines > 0) & (length > 0)
    if fused:
        for tile in tiles:
            can_run &= _is_inside(tile.address, tile.size)
        for out in outs:
            can_run &= (out.area.size <= out.pitch) | lines.eq(1)
        # Nothing faults here. In place of a site each operand has a number, the same for one tile.
        for out, other in combinations(tiles, 2):
            if out.form.written:
                is_itself = other.site.eq(out.site) if not other.form.written else ~true
                can_run &= is_itself | ~other.area.reaches(out.area)

    def run() -> None:
        for tile in () if fused else tiles:
            cx.require(_is_inside(tile.address, tile.size), tile.site, *tile.checked)
        if cx.module.borrows and outs[0].form.has_lines:
            outs[0].take_offer(offer)
        for area, source in enumerate(sources, 1):
            source.locate(true if fused else source.is_clear_of(outs[0]), area, forms.strip)
        for out in outs:
            is_whole = out.form.has_lines
            cx.if_(
                ~out.in_tensor,
                lambda out=out, is_whole=is_whole: deferred_copies.recall(
                    cx, out.area, overwritten=is_whole
                ),
            )
        table = Table(cx.stack(Table.size(len(forms))))
        table.lines.store(lines)
        table.length.store(length)
        for index, operand in enumerate(operands):
            words = operand.words() if isinstance(operand, _Tile) else {Word.BASE: operand}
            for word, value in words.items():
                table.word(index, word).store(value)
        coalescing.run_or_merge(cx, sweep, table, forms, [tile.in_tensor for tile in tiles])
        cx.if_(
            outs[0].in_tensor,
            lambda: deferred_copies.lend(cx, deferred_copies.Loan(pointer_to(offer))),
        )

    cx.if_(can_run, run)
    return can_run
