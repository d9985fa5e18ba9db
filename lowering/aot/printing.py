"""The printed output of a call from C, worded and ordered as `runtime.reporting.printing` does."""

from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i64

from pypto_mlir.dialects.conversions import Conversion, parse_format
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.float_values import decode
from pypto_mlir.errors import Position
from pypto_mlir.lowering.abi import printing
from pypto_mlir.lowering.abi.printing import Entry, Speaker, Table, Template, Values
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.call import Thread, for_threads, this_call
from pypto_mlir.lowering.aot.print_order import (
    CORES_PER_BLOCK,
    MAX_CORES,
    EntryList,
    link_of,
    sort_by_core,
    sort_by_thread,
    thread_sites,
)
from pypto_mlir.lowering.aot.sites import SiteTable
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics import half_floats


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
    payload = payload.at(Speaker.SIZE) if template.in_thread else payload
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
def _print_entries(cx: FunctionContext, head: Val, kind: Val, index: Val) -> None:
    """Writes a core's entries, with a heading wherever another thread, or the core, takes over."""

    def print_heading(block: Val, thread: Val) -> None:
        of_core = libc.printf_format(printing.CORE_HEADING, kind="%s", index="%lld")
        of_thread = libc.printf_format(printing.THREAD_HEADING, block="%lld", thread="%lld")

        def write(format_: str, *values: Val) -> None:
            libc.printf(cx, format_, *values)

        _start_line(cx)
        cx.if_(
            thread < 0,
            partial(write, of_core, kind, index),
            partial(write, of_thread, block, thread),
        )

    def print_one(pointer: Val, last_block: Val, last_thread: Val) -> list[Val]:
        entry = Entry(pointer)
        site, payload = entry.site.load(), entry.payload.ptr
        block, thread = cx.if_(
            thread_sites(cx).has(site),
            lambda: [Speaker(payload).block.load(), Speaker(payload).thread.load()],
            lambda: [cx.constant(0), cx.constant(-1)],
        )
        cx.if_(block.ne(last_block) | thread.ne(last_thread), lambda: print_heading(block, thread))
        for number, (template, position) in SiteTable(cx, Template).sites.items():
            cx.if_(site.eq(number), partial(_print_entry, cx, template, position, payload))
        return [link_of(entry).load(), block, thread]

    nobody = [cx.constant(-1), cx.constant(-1)]
    cx.while_(lambda *state: (~libc.is_null(cx, state[0]), state), print_one, [head, *nobody])


def show_output(cx: FunctionContext, *, has_cube: bool) -> None:
    """Writes what the cores have printed to `stdout`, if the object has any op that prints."""
    if SiteTable(cx, Template).sites:
        _show_output(cx, first_kind=printing.CUBE_KIND if has_cube else printing.VECTOR_KIND)


@support(*COLD)
def _show_output(cx: FunctionContext, *, first_kind: str) -> None:
    """Writes each core's entries. It locks `stdout`, so that other threads do not cut in."""
    lists, stdout = sort_by_core(cx), libc.stream(cx, "stdout")

    def print_core(number: Val) -> None:
        head = EntryList.item(lists, number).head
        block, member = _divide(number, number.like(CORES_PER_BLOCK))

        def print_all() -> None:
            if thread_sites(cx).sites:
                sort_by_thread(cx, head)
            kinds = (libc.string(cx, kind) for kind in (first_kind, printing.VECTOR_KIND))
            block_idx = member.eq(0).select(block, 2 * block + member - 1)
            _print_entries(cx, head.load(), member.eq(0).select(*kinds), block_idx)

        cx.if_(~libc.is_null(cx, head.load()), print_all)

    def add_cut(thread: Thread, was_cut: Val) -> list[Val]:
        return [was_cut | thread.worker.output.was_cut.load()]

    def print_notice() -> None:
        _start_line(cx)
        _write(cx, printing.CUT_NOTICE)

    libc.call(cx, "flockfile", stdout, result=None)
    this_call(cx).line_is_open.store(0)
    cx.for_(0, MAX_CORES, 1, print_core)
    (was_cut,) = for_threads(cx, add_cut, [cx.constant(0)])
    cx.if_(was_cut.ne(0), print_notice)
    libc.call(cx, "fflush", stdout)
    libc.call(cx, "funlockfile", stdout, result=None)
