"""The printed output of a kernel that C calls, worded and ordered as a launch from Python's is.

In these functions, `cx.core` is the `cores.Call`.
"""

from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i64

from pypto_mlir.dialects.conversions import Conversion, parse_format
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.float_values import decode
from pypto_mlir.errors import Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.printing import Entry, Template
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.threads import Call, cores_of, for_threads
from pypto_mlir.lowering.emit.builder import POINTER, Val, field_of, int_type
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics import half_floats
from pypto_mlir.runtime.launch.executable import VECTOR_CORES
from pypto_mlir.runtime.reporting import printing

_CORES_PER_BLOCK = 3
"""The only core or the cube core, then the vector cores of a mixed block."""
_MAX_CORES = _CORES_PER_BLOCK * VECTOR_CORES
_NEXT = Entry.block_idx.word
"""Once entries are sorted, this word points at the same core's next entry."""


def templates_in(sites: list[abi.Site]) -> dict[int, tuple[Template, Position | None]]:
    return {
        number: (message, position)
        for number, (message, position) in enumerate(sites, 1)
        if isinstance(message, Template)
    }


def _write(cx: FunctionContext, text: str) -> None:
    if text:
        size = len(libc.encoded(text))
        libc.call(cx, "fwrite", text, 1, size, libc.stream(cx, "stdout"), result=i64)
        cx.field(Call.LINE_IS_OPEN).store(int(not text.endswith("\n")))


def _start_line(cx: FunctionContext) -> None:
    cx.if_(cx.field(Call.LINE_IS_OPEN).load().ne(0), lambda: _write(cx, "\n"))


def _double(value: Val) -> Val:
    """C would show the sign of a NaN."""
    return value.ne(value).select(value.intrinsic("fabs"), value).cast(arith.ExtFOp, f64)


def _convert(cx: FunctionContext, conversion: Conversion, word: Val) -> None:
    flags, width, precision, letter = conversion
    flags = flags + "#" if letter == "p" else flags if letter in "xf" else flags.replace("#", "")
    specifier = {"f": "f", "p": "llx"}.get(letter, f"ll{letter}")
    format_ = f"%{flags}{width or ''}{'' if precision is None else f'.{precision}'}{specifier}"
    value = _double(word.load(f32)) if letter == "f" else word.load()

    def convert() -> None:
        is_open = cx.field(Call.LINE_IS_OPEN)
        is_open.store(is_open.load() | (libc.printf(cx, format_, value) > 0).resize(64))

    if letter == "p":  # C gives 0 no prefix.
        cx.if_(value.eq(0), lambda: _write(cx, conversion.render(0)), convert)
    else:
        convert()


def _print_cell(cx: FunctionContext, element: Val, dtype: DataType) -> None:
    bits = element.load(int_type(8 * dtype.size))
    if dtype.size == 1:
        codes = memoryview(bytes(range(1 << dtype.width)))
        cells = [printing.cell(value) for value in decode(codes, dtype)]
        libc.printf(cx, "%s", libc.nth_string(cx, cells, bits.resize(64)))
    elif not dtype.is_float():
        signed = dtype.is_signed()
        libc.printf(cx, "%8lld" if signed else "%8llu", bits.resize(64, signed=signed))
    else:
        value = bits.view(f32) if dtype is DataType.FP32 else bits
        libc.printf(cx, "%8.4f", _double(half_floats.widen(cx, value, dtype)))


def _divide(value: Val, divisor: Val) -> tuple[Val, Val]:
    return value.apply(arith.DivUIOp, divisor), value.apply(arith.RemUIOp, divisor)


@support(*COLD)
def _print_table(cx: FunctionContext, payload: Val, *, dtype: DataType, rank: int) -> None:
    *shape, count = (field_of(payload, word).load() for word in range(rank + 1))
    *outer, rows, columns = (extent.smax(1) for extent in [*[cx.constant(1)] * (2 - rank), *shape])
    libc.printf(cx, f"Shape: [{', '.join(['%lld'] * rank)}]\n", *shape)

    def print_indices(matrix: Val) -> None:
        indices: list[Val] = []
        for extent in reversed(outer):
            matrix, index = _divide(matrix, extent)
            indices.insert(0, index)
        libc.printf(cx, f"[{'%lld, ' * len(indices)}:, :]\n", *indices)

    def print_element(number: Val) -> None:
        row, column = _divide(number, columns)
        if outer:
            matrix, row = _divide(row, rows)
            cx.if_(row.eq(0) & column.eq(0), lambda: print_indices(matrix))
        _print_cell(cx, field_of(payload, rank + 1).at(number * dtype.size), dtype)
        ends_row = (column + 1).eq(columns) | (number + 1).eq(count)
        cx.if_(ends_row, lambda: _write(cx, "\n"), lambda: _write(cx, " "))

    cx.for_(0, count, 1, print_element)


def _print_entry(
    cx: FunctionContext, template: Template, position: Position | None, payload: Val
) -> None:
    if template.heading:
        _start_line(cx)
    _write(cx, printing.prefix(template, position))
    if template.dtype:
        _print_table(cx, payload, dtype=DataType[template.dtype], rank=template.rank)
        return
    for piece in parse_format(template.format):
        if isinstance(piece, str):
            _write(cx, piece)
        else:
            _convert(cx, piece, payload)
            payload = payload.at(abi.WORD_BYTES)


@support(*COLD)
def _print_entries(cx: FunctionContext, first: Val) -> None:
    def print_one(entry: Val) -> list[Val]:
        site, payload = field_of(entry, Entry.site.word).load(), entry.at(Entry.SIZE)
        for number, described in templates_in(libc.object_of(cx).kernel_sites).items():
            cx.if_(site.eq(number), partial(_print_entry, cx, *described, payload))
        return [field_of(entry, _NEXT).load(POINTER)]

    cx.while_(lambda entry: (~libc.is_null(cx, entry), [entry]), print_one, [first])


def _sort_by_core(cx: FunctionContext) -> Val:
    """Links the entries of each core, and gives the table of the first ones."""
    firsts, ends = (cx.stack(_MAX_CORES * abi.WORD_BYTES) for _ in range(2))

    def start_list(offset: Val) -> None:
        firsts.at(offset).store(0)
        ends.at(offset).store(firsts.at(offset))

    def link_entries(thread: Val) -> None:
        buffer = abi.Worker(cores_of(thread)).output.address

        def link(start: Val) -> list[Val]:
            entry = buffer.load(POINTER).at(start)
            index = field_of(entry, Entry.block_idx.word).load()
            subblocks = field_of(entry, Entry.subblock_num.word).load()
            block, subblock = _divide(index, subblocks)
            end = ends.at((block * _CORES_PER_BLOCK + subblocks - 1 + subblock) * abi.WORD_BYTES)
            field_of(entry, _NEXT).store(0)
            end.load(POINTER).store(entry)
            end.store(field_of(entry, _NEXT))
            return [start + Entry.SIZE + field_of(entry, Entry.payload_bytes.word).load()]

        size = field_of(buffer, 1).load()
        cx.while_(lambda start: (start < size, [start]), link, [cx.constant(0)])

    cx.for_(0, _MAX_CORES * abi.WORD_BYTES, abi.WORD_BYTES, start_list)
    for_threads(cx, link_entries)
    return firsts


@support(*COLD)
def show_output(cx: FunctionContext, *, has_cube: bool) -> None:
    """It holds the lock of `stdout`, so that calls on other threads do not cut in."""
    firsts, stdout = _sort_by_core(cx), libc.stream(cx, "stdout")

    def print_core(number: Val) -> None:
        first = firsts.at(number * abi.WORD_BYTES).load(POINTER)
        block, member = _divide(number, number.like(_CORES_PER_BLOCK))

        def print_all() -> None:
            _start_line(cx)
            names = (libc.string(cx, name) for name in ("Cube" if has_cube else "Vec", "Vec"))
            index = member.eq(0).select(block, 2 * block + member - 1)
            libc.printf(cx, "=> %s %lld\n", member.eq(0).select(*names), index)
            _print_entries(cx, first)

        cx.if_(~libc.is_null(cx, first), print_all)

    def add_cut(thread: Val, was_cut: Val) -> list[Val]:
        return [was_cut | abi.Worker(cores_of(thread)).output.was_cut.load()]

    libc.call(cx, "flockfile", stdout, result=None)
    cx.field(Call.LINE_IS_OPEN).store(0)
    cx.for_(0, _MAX_CORES, 1, print_core)
    (was_cut,) = for_threads(cx, add_cut, [cx.constant(0)])
    cx.if_(was_cut.ne(0), lambda: _start_line(cx) or _write(cx, printing.CUT))
    libc.call(cx, "fflush", stdout)
    libc.call(cx, "funlockfile", stdout, result=None)
