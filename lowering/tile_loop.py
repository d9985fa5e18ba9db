"""The loop of every elementwise tile op.

A module holds one function per formula and form of operands. It takes addresses, pitches and
extents, so that each use is one call. It walks lines (the rows of an ND destination, the columns
of a DN one) a strip of lanes at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i8
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import FunctionContext, support
from pypto_mlir.lowering.convert import pack_nibbles, unpack_nibbles
from pypto_mlir.lowering.emitter import Val, int_type, shaped
from pypto_mlir.lowering.lanes import Lanes
from pypto_mlir.lowering.values import lane_type

_STRIP_BYTES = 128
_LONGEST = 16 * abi.VEC_BYTES
"""So many elements leave Vec memory even if they are bits, yet no size made of them can wrap."""
_SAVED_AREA = abi.SCRATCH_AREAS
"""Holds the copy that `save` makes. Source `k` of a loop is copied to area `k + 1`."""


class Formula(NamedTuple):
    """A lane function, and the name that tells its loop from others on the same operands."""

    name: str
    function: Callable[..., Val]

    def __str__(self) -> str:
        return self.name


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


Source = SSAValue | View | Counter
"""A plain value is a tile or a scalar."""


class _Access(Enum):
    CONTIGUOUS = auto()
    STRIDED = auto()
    ONE_PER_LINE = auto()
    SCALAR = auto()
    COUNTER = auto()


class _Form(NamedTuple):
    """What is fixed about one operand of a loop."""

    access: _Access
    dtype: DataType
    width: int
    clipped: bool = False
    saved: bool = False

    def __str__(self) -> str:
        flags = "_clipped" * self.clipped + "_saved" * self.saved
        return f"{self.access.name.lower()}_{'bits' if self.width == 1 else self.dtype}{flags}"


class _Forms(tuple[_Form, ...]):
    def __str__(self) -> str:
        return ".".join(map(str, self))


def map_elements(
    cx: FunctionContext,
    formula: Formula,
    shape: Sequence[Val],
    out: SSAValue | View,
    *sources: Source,
) -> None:
    """Sets `shape` elements of `out` to `formula` of the sources, which are all read first.

    The formula's `Lanes` have the dtype of `out`.
    """
    target = out if isinstance(out, View) else View(out)
    operands = [target, *(View(s) if _is_tile(s) else s for s in sources)]  # pyright: ignore[reportArgumentType]
    is_packed = any(isinstance(view, View) and view.width < 8 for view in operands)
    by_columns = target.spec.effective_layout is pl.TensorLayout.DN and not is_packed
    order = -1 if by_columns else 1
    forms, arguments = list[_Form](), list[Val | int]()
    for operand in operands:
        if isinstance(operand, View):
            pitch, step = operand.byte_strides()[::order]
            dtype, extents = operand.spec.dtype, operand.extents or []
            accesses = {0: _Access.ONE_PER_LINE, dtype.size: _Access.CONTIGUOUS}
            access = accesses.get(step, _Access.STRIDED)
            forms.append(_Form(access, dtype, operand.width, bool(extents), operand.saved))
            address = cx.lowered[operand.tile].address
            arguments += [_site(cx, operand, order), address, pitch, step, *extents[::order]]
        else:
            counts = isinstance(operand, Counter)
            value = operand.start if counts else cx.lowered[operand]
            # A scalar's type is that of the last tile before it.
            forms.append(_Form(_Access.COUNTER if counts else _Access.SCALAR, *forms[-1][1:3]))
            arguments.append(value)
    _tile(cx, *shape[::order], *arguments, formula=formula, forms=_Forms(forms))


def save(cx: FunctionContext, tile: SSAValue, shape: Sequence[Val]) -> View:
    """A source that holds the tile's present elements through later loops of up to two sources."""
    view = View(tile)
    site, address = _site(cx, view, 1), cx.lowered[tile].address
    _save(cx, site, address, *view.byte_strides(), *shape, width=view.width)
    return replace(view, saved=True)


def _is_tile(source: Source) -> bool:
    return isinstance(source, SSAValue) and isinstance(source.type, pl.TileType)


def _site(cx: FunctionContext, view: View, order: int) -> Val:
    assert cx.op is not None
    rows, columns = ("{0}", "{1}")[::order]
    return cx.site(
        f"{cx.op.name} on valid shape [{rows}, {columns}] runs outside on-chip memory; the tile "
        f"is declared {list(view.spec.shape)}"
    )


def _units(count: Val, width: int) -> Val:
    """The elements, or for packed ones the bytes, that `count` elements take."""
    return count if width >= 8 else count * width + 7 >> 3


@support("noinline")
def _checked_size(
    cx: FunctionContext,
    site: Val,
    address: Val,
    pitch: Val,
    step: Val,
    lines: Val,
    length: Val,
    *,
    width: int,
) -> Val:
    """The bytes from the first element to the last. Faults if they leave Vec memory."""
    last = (lines.smin(_LONGEST) - 1) * pitch + (_units(length.smin(_LONGEST), width) - 1) * step
    size = last + max(width // 8, 1)
    cx.require((address >= 0) & (address <= abi.VEC_BYTES - size), site, lines, length)
    return size


@support("noinline")
def _save(cx: FunctionContext, *place: Val, width: int) -> None:
    _, address, _, _, rows, columns = place

    def copy() -> None:
        size = _checked_size(cx, *place, width=width)
        cx.copy(cx.vec(_SAVED_AREA * abi.AREA_BYTES), cx.vec(address), size)

    cx.branch((rows > 0) & (columns > 0), copy)


@support("noinline")
def _readable(
    cx: FunctionContext, address: Val, size: Val, out: Val, out_size: Val, in_step: Val, area: Val
) -> Val:
    """The address of a source, or of a copy of it if writing `out` would change it too early."""

    def copy() -> list[Val]:
        cx.copy(cx.vec(area * abi.AREA_BYTES), cx.vec(address), size)
        return [area * abi.AREA_BYTES]

    is_safe = (address + size <= out) | (out + out_size <= address) | in_step & address.eq(out)
    return cx.branch(is_safe, lambda: [address], copy)[0]


@support("noinline")
def _copy_strided(
    cx: FunctionContext, to: Val, to_step: Val, source: Val, step: Val, count: Val, *, size: int
) -> None:
    unit = int_type(8 * size)
    cx.loop(0, count, 1, lambda k: to.at(k * to_step).store(source.at(k * step).load(unit)))


def _first_lanes(cx: FunctionContext, count: Val, strip: int, width: int) -> Val:
    """Booleans that hold for the first `count` lanes, made for selecting lanes of `width` bits."""
    width = max(width, 8)
    return cx.table(range(strip), width).compare("ult", count.clamp(0, strip).resize(width))


class _Stream:
    """One tile as its loop reads or writes it."""

    def __init__(
        self, cx: FunctionContext, form: _Form, strip: int, arguments: Iterator[Val], *shape: Val
    ) -> None:
        self.cx, self.form, self.strip = cx, form, strip
        site, self.address, self.pitch, self.step = (next(arguments) for _ in range(4))
        self.lines, self.length = shape
        is_empty = cx.constant(0, i1)
        if form.clipped:
            self.lines, self.length = (next(arguments).smin(extent) for extent in shape)
            is_empty = (self.lines <= 0) | (self.length <= 0)
            self.address = is_empty.select(0, self.address)
        # Any element will do for an empty source, since no lane of it is chosen.
        self.read_shape = [is_empty.select(1, extent) for extent in (self.lines, self.length)]
        place = (site, self.address, self.pitch, self.step, *self.read_shape)
        self.size = _checked_size(cx, *place, width=form.width)
        self.buffer = cx.stack(_STRIP_BYTES) if form.access is _Access.STRIDED else cx.core

    def protect_from(self, out: "_Stream", area: int) -> None:
        """Makes sure that nothing written to `out` changes an element that is yet to be read."""
        cx, form = self.cx, self.form
        if form.saved:
            self.address = cx.constant(_SAVED_AREA * abi.AREA_BYTES)
            return
        in_step = cx.constant(0, i1)
        if form.access is out.form.access is _Access.CONTIGUOUS and form.width == out.form.width:
            in_step = self.pitch.eq(out.pitch) & (out.length * form.width <= out.pitch * 8)
        self.address = _readable(cx, self.address, self.size, out.address, out.size, in_step, area)

    def _pointer(self, line: Val, start: Val) -> Val:
        form = self.form
        step = form.dtype.size if form.access is _Access.CONTIGUOUS else self.step
        return self.cx.vec(self.address + line * self.pitch + _units(start, form.width) * step)

    def _count(self, start: Val) -> Val:
        return _units((self.read_shape[1] - start).smin(self.strip), self.form.width)

    def _load(self, line: Val, start: Val) -> Val:
        form, pointer, size = self.form, self._pointer(line, start), self.form.dtype.size
        if form.access is _Access.ONE_PER_LINE:
            return pointer.load(lane_type(form.dtype)).splat(self.strip)
        if form.access is _Access.STRIDED:
            count = self._count(start)
            _copy_strided(self.cx, self.buffer, size, pointer, self.step, count, size=size)
            pointer = self.buffer
        if form.width == 1:
            return pointer.load(int_type(self.strip)).bitcast(shaped(i1, self.strip))
        if form.width == 4:
            return unpack_nibbles(pointer.load(shaped(i8, self.strip // 2)))
        return pointer.load(shaped(lane_type(form.dtype), self.strip))

    def read(self, line: Val, start: Val) -> Val | tuple[Val, Val]:
        if not self.form.clipped:
            return self._load(line, start)
        lines, length = self.read_shape
        count = (line < self.lines).select(self.length.smax(0) - start, 0)
        inside = _first_lanes(self.cx, count, self.strip, self.form.width)
        return self._load(line.smin(lines - 1), start.smin(length - 1)), inside

    def write(self, line: Val, start: Val, count: Val, lanes: Val) -> None:
        """Writes the first `count` lanes."""
        cx, form, size = self.cx, self.form, self.form.dtype.size

        def merged() -> list[Val]:
            active = _first_lanes(cx, count, self.strip, form.width)
            return [active.select(lanes, self._load(line, start))]

        (stored,) = cx.branch(count < self.strip, merged, lambda: [lanes])
        if form.width < 8:
            is_mask = form.width == 1
            stored = stored.bitcast(int_type(self.strip)) if is_mask else pack_nibbles(stored)
        pointer = self._pointer(line, start)
        if form.access is _Access.STRIDED:
            self.buffer.store(stored)
            _copy_strided(cx, pointer, self.step, self.buffer, size, self._count(start), size=size)
        else:
            pointer.store(stored)


@support("noinline")
def _tile(
    cx: FunctionContext, lines: Val, length: Val, *arguments: Val, formula: Formula, forms: _Forms
) -> None:
    strip = _STRIP_BYTES // max(form.dtype.size for form in forms)

    def run() -> None:
        rest = iter(arguments)
        operands: list[Any] = [
            next(rest)
            if form.access in (_Access.SCALAR, _Access.COUNTER)
            else _Stream(cx, form, strip, rest, lines, length)
            for form in forms
        ]
        out, *streams = (operand for operand in operands if isinstance(operand, _Stream))
        for area, stream in enumerate(streams, 1):
            stream.protect_from(out, area)

        # Lines with no gaps between them are one long line.
        can_join = all(
            form.access in (_Access.CONTIGUOUS, _Access.SCALAR) and not form.clipped
            for form in forms
        )
        gapless = cx.constant(can_join, i1)
        for stream in (out, *streams) if can_join else ():
            gapless &= (stream.pitch * 8).eq(length * stream.form.width)
        count, end = gapless.select(1, lines), gapless.select(lines * length, length)

        def read(operand: _Stream | Val, form: _Form, line: Val, start: Val) -> Any:
            if isinstance(operand, _Stream):
                return operand.read(line, start)
            if form.access is _Access.COUNTER:
                return cx.table(range(strip), form.width) + (operand + start.resize(form.width))
            return operand.splat(strip)

        def compute(line: Val, start: Val) -> None:
            pairs = zip(operands[1:], forms[1:], strict=True)
            sources = [read(operand, form, line, start) for operand, form in pairs]
            result = formula.function(Lanes(cx, out.form.dtype), *sources)
            out.write(line, start, end - start, result)

        cx.loop(0, count, 1, lambda line: cx.loop(0, end, strip, lambda at: compute(line, at)))

    cx.branch((lines > 0) & (length > 0), run)
