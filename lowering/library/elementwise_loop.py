"""The loop of every elementwise tile op.

A module holds one sweep per formula and form of operands. It takes a table of pointers, pitches
and extents, and walks lines (the rows of an ND destination, the columns of a DN one) a strip of
lanes at a time.
"""

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i8

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.numerics.float_formats import pack_nibbles, unpack_nibbles
from pypto_mlir.lowering.numerics.lanes import Lanes

_STRIP_BYTES = 128


class Formula(NamedTuple):
    """A lane function, and the name that tells its sweep from others on the same operands.

    With several destinations, it returns a list.
    """

    name: str
    function: Callable[..., Any]


class Access(Enum):
    CONTIGUOUS = auto()
    STRIDED = auto()
    ONE_PER_LINE = auto()
    SCALAR = auto()
    COUNTER = auto()


class Form(NamedTuple):
    """What is fixed about one operand of a sweep."""

    access: Access
    dtype: DataType
    width: int
    clipped: bool = False
    saved: bool = False
    written: bool = False

    def __str__(self) -> str:
        flags = "_clipped" * self.clipped + "_saved" * self.saved + "_out" * self.written
        return f"{self.access.name.lower()}_{'bits' if self.width == 1 else self.dtype}{flags}"

    @property
    def is_tile(self) -> bool:
        return self.access not in (Access.SCALAR, Access.COUNTER)

    @property
    def has_lines(self) -> bool:
        """Whether it is whole lines of whole bytes, which a tensor can hold as well as Vec."""
        return self.access is Access.CONTIGUOUS and self.width >= 8 and not self.clipped


class Forms(tuple[Form, ...]):
    """The destinations come first."""

    def __str__(self) -> str:
        return ".".join(map(str, self))

    @property
    def strip(self) -> int:
        return _STRIP_BYTES // max(form.dtype.size for form in self)


class Word(IntEnum):
    """An operand's part of the table, which starts with the lines and their length."""

    BASE = 0
    """Or a scalar's value."""
    PITCH = 1
    STEP = 2
    IN_TENSOR = 3
    LINES = 4
    """With `LENGTH`, the extents of a clipped source."""
    LENGTH = 5


class Table(NamedTuple):
    start: Val

    @staticmethod
    def size(operands: int) -> int:
        return (2 + operands * len(Word)) * abi.WORD_BYTES

    @property
    def lines(self) -> Val:
        return self.start

    @property
    def length(self) -> Val:
        return self.start.at(abi.WORD_BYTES)

    def word(self, operand: int, word: Word) -> Val:
        return self.start.at(self.size(operand) + word * abi.WORD_BYTES)


def units(count: Val, width: int) -> Val:
    """The elements, or for packed ones the bytes, that `count` elements take."""
    return count if width >= 8 else (count * width + 7) >> 3


@support("noinline")
def _copy_strided(
    cx: FunctionContext, to: Val, to_step: Val, source: Val, step: Val, count: Val, *, size: int
) -> None:
    unit = int_type(8 * size)
    cx.for_(0, count, 1, lambda k: to.at(k * to_step).store(source.at(k * step).load(unit)))


def _first_lanes(cx: FunctionContext, count: Val, strip: int, width: int) -> Val:
    """Booleans that hold for the first `count` lanes, made for selecting lanes of `width` bits."""
    width = max(width, 8)
    return cx.table(range(strip), width).compare("ult", count.clamp(0, strip).resize(width))


class _Stream:
    """One tile as its sweep reads or writes it."""

    def __init__(self, cx: FunctionContext, forms: Forms, table: Table, index: int) -> None:
        self.cx, self.form, self.strip = cx, forms[index], forms.strip
        self.word = lambda word: table.word(index, word)
        self.base, self.pitch = self.word(Word.BASE).load(POINTER), self.word(Word.PITCH).load()
        is_contiguous = self.form.access is Access.CONTIGUOUS
        self.step = self.form.dtype.size if is_contiguous else self.word(Word.STEP).load()
        extents = map(self.word, (Word.LINES, Word.LENGTH)) if self.form.clipped else None
        self.lines, self.length = (word.load() for word in extents or (table.lines, table.length))
        # Any element will do for an empty source, since no lane of it is chosen.
        self.read_shape = [extent.smax(1) for extent in (self.lines, self.length)]
        self.buffer = cx.stack(_STRIP_BYTES)

    def _pointer(self, line: Val, start: Val) -> Val:
        return self.base.at(line * self.pitch + units(start, self.form.width) * self.step)

    def _count(self, start: Val) -> Val:
        return units((self.read_shape[1] - start).smin(self.strip), self.form.width)

    def _load(self, line: Val, start: Val) -> Val:
        form, pointer, size = self.form, self._pointer(line, start), self.form.dtype.size
        if form.access is Access.ONE_PER_LINE:
            return self.base.at(line * self.pitch).load(lane_type(form.dtype)).splat(self.strip)
        if form.access is Access.STRIDED:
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
        count = (line < self.lines).select(self.length - start, 0)
        inside = _first_lanes(self.cx, count, self.strip, self.form.width)
        return self._load(line.smin(lines - 1), start.smin(length - 1)), inside

    def write(self, line: Val, start: Val, lanes: Val) -> None:
        form, size, pointer = self.form, self.form.dtype.size, self._pointer(line, start)
        if form.width < 8:
            lanes = lanes.bitcast(int_type(self.strip)) if form.width == 1 else pack_nibbles(lanes)
        if form.access is Access.STRIDED:
            self.buffer.store(lanes)
            count = self._count(start)
            _copy_strided(self.cx, pointer, self.step, self.buffer, size, count, size=size)
        else:
            pointer.store(lanes)

    def write_first(self, line: Val, start: Val, lanes: Val, count: Val) -> None:
        cx, form = self.cx, self.form
        active = _first_lanes(cx, count, self.strip, form.width)

        def blend() -> None:
            self.write(line, start, active.select(lanes, self._load(line, start)))

        def copy() -> None:  # In a tensor, the bytes after them may be another thread's.
            self.buffer.store(lanes)
            cx.copy(self._pointer(line, start), self.buffer, count * form.dtype.size)

        if not (form.has_lines and cx.module.borrows):
            blend()
        elif cx.target.has_wide_vectors:
            cx.call_intrinsic("masked.store", lanes, self._pointer(line, start), active)
        else:
            cx.if_(self.word(Word.IN_TENSOR).load().ne(0), copy, blend)


def sweep_of(outer: FunctionContext, formula: Formula, forms: Forms) -> Val:
    """A pointer to the function, which takes the core and a table."""
    name = f"pypto.sweep.{formula.name}.{forms}"
    if name not in outer.module.functions:
        cx, (table,) = outer.module.define(name, [POINTER], attributes=["noinline"])
        _emit_sweep(cx, Table(table), formula, forms)
        cx.finish()
    return outer.function_pointer(name)


def _emit_sweep(cx: FunctionContext, table: Table, formula: Formula, forms: Forms) -> None:
    strip, lines, length = forms.strip, table.lines.load(), table.length.load()
    operands: list[Any] = [
        _Stream(cx, forms, table, index)
        if form.is_tile
        else table.word(index, Word.BASE).load(lane_type(form.dtype))
        for index, form in enumerate(forms)
    ]
    outs = operands[: sum(form.written for form in forms)]

    # Lines with no gaps between them are one long line.
    can_join = all(f.access in (Access.CONTIGUOUS, Access.SCALAR) and not f.clipped for f in forms)
    gapless = cx.constant(can_join, i1)
    for stream in operands if can_join else ():
        if isinstance(stream, _Stream):
            gapless &= (stream.pitch * 8).eq(length * stream.form.width)
    count, end = gapless.select(1, lines), gapless.select(lines * length, length)

    def read(operand: _Stream | Val, form: Form, line: Val, start: Val) -> Any:
        if isinstance(operand, _Stream):
            return operand.read(line, start)
        if form.access is Access.COUNTER:
            return cx.table(range(strip), form.width) + (operand + start.resize(form.width))
        return operand.splat(strip)

    def compute(line: Val, start: Val) -> None:
        pairs = list(zip(operands, forms, strict=True))[len(outs) :]
        sources = [read(operand, form, line, start) for operand, form in pairs]
        result = formula.function(Lanes(cx, forms[0].dtype), *sources)
        writes = list(zip(outs, result if isinstance(result, list) else [result], strict=True))

        def write_tails() -> None:
            for out, lanes in writes:
                out.write_first(line, start, lanes, end - start)

        def write_strips() -> None:
            for out, lanes in writes:
                out.write(line, start, lanes)

        cx.if_(cx.unlikely(start > end - strip), write_tails, write_strips)

    def sweep_line(line: Val) -> None:
        cx.for_(0, end, strip, lambda start: compute(line, start), plain=True)

    cx.for_(0, count, 1, sweep_line, plain=True)
