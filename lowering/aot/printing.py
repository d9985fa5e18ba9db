"""The printed output of a call from C, worded and ordered as `runtime.reporting.printing` does."""

from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i64

from pypto_mlir.chip import VECTOR_CORES
from pypto_mlir.dialects.conversions import Conversion, parse_format
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.float_values import decode
from pypto_mlir.errors import Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import printing
from pypto_mlir.lowering.abi.printing import Entry, Table, Template, Values
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.call import Thread, for_threads, this_call
from pypto_mlir.lowering.aot.sites import SiteTable
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics import half_floats

_CORES_PER_BLOCK = 3
"""The cores that a block can have: the only one or the cube core, then two vector cores."""
_MAX_CORES = _CORES_PER_BLOCK * VECTOR_CORES


class _EntryList(abi.Record):
    """The entries of one core, as a linked list."""

    head = abi.Pointer()
    tail = abi.Pointer()
    """The link that the next entry goes into: `head`, or that of the last entry."""


def _link_of(entry: Entry) -> Val:
    """An entry's pointer to the next in its list. It takes the place of `block_idx`."""
    return entry.block_idx.to_pointer_slot()


def _write(cx: FunctionContext, text: str) -> None:
    if text:
        size = len(libc.encoded(text))
        libc.call(cx, "fwrite", text, 1, size, libc.stream(cx, "stdout"), result=i64)
        this_call(cx).line_is_open.store(int(not text.endswith("\n")))


def _start_line(cx: FunctionContext) -> None:
    cx.if_(this_call(cx).line_is_open.load().ne(0), lambda: _write(cx, "\n"))


def _double(value: Val) -> Val:
    """An FP32 value as `printf` takes it. A NaN loses its sign, which C would show."""
    return value.ne(value).select(value.intrinsic("fabs"), value).cast(arith.ExtFOp, f64)


def _c_conversion(conversion: Conversion) -> str:
    """The conversion as libc takes it, for a 64-bit integer or a double."""
    flags, width, precision, letter = conversion
    if letter == "p":
        flags += "#"
    elif letter not in "xf":
        flags = flags.replace("#", "")
    decimals = "" if precision is None else f".{precision}"
    specifier = {"f": "f", "p": "llx"}.get(letter, f"ll{letter}")
    return f"%{flags}{width or ''}{decimals}{specifier}"


def _print_value(cx: FunctionContext, conversion: Conversion, word: Val) -> None:
    value = _double(word.load(f32)) if conversion.letter == "f" else word.load()

    def convert() -> None:
        written = libc.printf(cx, _c_conversion(conversion), value)
        is_open = this_call(cx).line_is_open
        is_open.store(is_open.load() | (written > 0).resize(64))

    if conversion.letter == "p":  # C gives 0 no prefix.
        cx.if_(value.eq(0), lambda: _write(cx, conversion.render(0)), convert)
    else:
        convert()


def _print_cell(cx: FunctionContext, element: Val, dtype: DataType) -> None:
    bits = element.load(int_type(8 * dtype.size))
    if dtype.size == 1:
        codes = memoryview(bytes(range(1 << dtype.width)))
        cells = [printing.cell_text(value) for value in decode(codes, dtype)]
        libc.printf(cx, "%s", libc.nth_string(cx, cells, bits.resize(64)))
    elif not dtype.is_float():
        signed = dtype.is_signed()
        specifier = "lld" if signed else "llu"
        libc.printf(cx, f"%{printing.INTEGER_CELL}{specifier}", bits.resize(64, signed=signed))
    else:
        value = bits.view(f32) if dtype is DataType.FP32 else bits
        libc.printf(cx, f"%{printing.FLOAT_CELL}", _double(half_floats.widen(cx, value, dtype)))


def _divide(value: Val, divisor: Val) -> tuple[Val, Val]:
    return value.apply(arith.DivUIOp, divisor), value.apply(arith.RemUIOp, divisor)


@support(*COLD)
def _print_table(cx: FunctionContext, payload: Val, *, dtype: DataType, rank: int) -> None:
    table = Table(payload)
    shape, count = [extent.load() for extent in table.extents.first(rank)], table.count.load()
    padding = [cx.constant(1) for _ in range(rank, 2)]
    *outer, rows, columns = (extent.smax(1) for extent in [*padding, *shape])
    heading = libc.printf_format(printing.SHAPE_HEADING, shape=f"[{libc.integers(rank)}]")
    libc.printf(cx, heading, *shape)

    def print_indices(matrix: Val) -> None:
        indices: list[Val] = []
        for extent in reversed(outer):
            matrix, index = _divide(matrix, extent)
            indices.insert(0, index)
        heading = libc.printf_format(printing.MATRIX_HEADING, indices=libc.integers(len(indices)))
        libc.printf(cx, heading, *indices)

    def print_element(number: Val) -> None:
        row, column = _divide(number, columns)
        if outer:
            matrix, row = _divide(row, rows)
            cx.if_(row.eq(0) & column.eq(0), lambda: print_indices(matrix))
        _print_cell(cx, table.elements(rank).at(number * dtype.size), dtype)
        ends_row = (column + 1).eq(columns) | (number + 1).eq(count)
        cx.if_(ends_row, lambda: _write(cx, "\n"), lambda: _write(cx, " "))

    cx.for_(0, count, 1, print_element)


def _print_entry(
    cx: FunctionContext, template: Template, position: Position | None, payload: Val
) -> None:
    if template.heading:
        _start_line(cx)
    _write(cx, template.prefix(position))
    if template.dtype:
        _print_table(cx, payload, dtype=DataType[template.dtype], rank=template.rank)
        return
    pieces = parse_format(template.format)
    words = Values(payload).words.first(len(pieces))
    for piece in pieces:
        if isinstance(piece, str):
            _write(cx, piece)
        else:
            _print_value(cx, piece, next(words))


@support(*COLD)
def _print_entries(cx: FunctionContext, head: Val) -> None:
    def print_one(pointer: Val) -> list[Val]:
        entry = Entry(pointer)
        site, payload = entry.site.load(), entry.payload.ptr
        for number, (template, position) in SiteTable(cx, Template).sites.items():
            cx.if_(site.eq(number), partial(_print_entry, cx, template, position, payload))
        return [_link_of(entry).load()]

    cx.while_(lambda pointer: (~libc.is_null(cx, pointer), [pointer]), print_one, [head])


def _sort_by_core(cx: FunctionContext) -> Val:
    """Links the entries of each core, and gives an array with an `_EntryList` for each."""
    lists = cx.stack(_MAX_CORES * _EntryList.SIZE)

    def start_list(index: Val) -> None:
        entries = _EntryList.item(lists, index)
        entries.assign(head=libc.null(cx), tail=entries.head)

    def append(entry: Entry) -> None:
        subblocks = entry.subblock_num.load()
        block, subblock = _divide(entry.block_idx.load(), subblocks)
        entries = _EntryList.item(lists, block * _CORES_PER_BLOCK + subblocks - 1 + subblock)
        _link_of(entry).store(libc.null(cx))
        entries.tail.load().store(entry.ptr)
        entries.tail.store(_link_of(entry))

    def link_entries(thread: Thread) -> None:
        buffer = thread.worker.output

        def visit(start: Val) -> list[Val]:
            entry = Entry(buffer.address.load().at(start))
            cx.if_(SiteTable(cx, Template).has(entry.site.load()), lambda: append(entry))
            return [start + Entry.SIZE + entry.payload_bytes.load()]

        size = buffer.size.load()
        cx.while_(lambda start: (start < size, [start]), visit, [cx.constant(0)])

    cx.for_(0, _MAX_CORES, 1, start_list)
    for_threads(cx, link_entries)
    return lists


def show_output(cx: FunctionContext, *, has_cube: bool) -> None:
    """Writes what the cores have printed to `stdout`, if the object has any op that prints."""
    if SiteTable(cx, Template).sites:
        _show_output(cx, first_kind=printing.CUBE_KIND if has_cube else printing.VECTOR_KIND)


@support(*COLD)
def _show_output(cx: FunctionContext, *, first_kind: str) -> None:
    """Writes each core's entries. It locks `stdout`, so that other threads do not cut in."""
    lists, stdout = _sort_by_core(cx), libc.stream(cx, "stdout")

    def print_core(number: Val) -> None:
        head = _EntryList.item(lists, number).head.load()
        block, member = _divide(number, number.like(_CORES_PER_BLOCK))

        def print_all() -> None:
            _start_line(cx)
            kinds = (libc.string(cx, kind) for kind in (first_kind, printing.VECTOR_KIND))
            block_idx = member.eq(0).select(block, 2 * block + member - 1)
            heading = libc.printf_format(printing.CORE_HEADING, kind="%s", index="%lld")
            libc.printf(cx, heading, member.eq(0).select(*kinds), block_idx)
            _print_entries(cx, head)

        cx.if_(~libc.is_null(cx, head), print_all)

    def add_cut(thread: Thread, was_cut: Val) -> list[Val]:
        return [was_cut | thread.worker.output.was_cut.load()]

    def print_notice() -> None:
        _start_line(cx)
        _write(cx, printing.CUT_NOTICE)

    libc.call(cx, "flockfile", stdout, result=None)
    this_call(cx).line_is_open.store(0)
    cx.for_(0, _MAX_CORES, 1, print_core)
    (was_cut,) = for_threads(cx, add_cut, [cx.constant(0)])
    cx.if_(was_cut.ne(0), print_notice)
    libc.call(cx, "fflush", stdout)
    libc.call(cx, "funlockfile", stdout, result=None)
