"""The faults and warnings of a call from C, in the words of `runtime.launch.executable`.

In these functions, `cx.core` is the `cores.Call`.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i8

from pypto_mlir.errors import Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.threads import Call, cores_of, for_threads
from pypto_mlir.lowering.emit.atomics import atomic_exchange
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, field_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

TEXT_BYTES = 4096
"""Of the text of an error or a warning. The rest is cut."""
_PHRASE_BYTES = 64
_SITE, _BLOCK, _FIRST, _SECOND = (field.word for field in abi.Report.FIELDS.values())
_ALL_FIELDS = "%1$.0s%2$.0s%3$.0s%4$.0s"
"""Prints nothing. A format that numbers its arguments may not leave one out."""


def literal(text: str) -> str:
    """A `printf` format that prints the text."""
    return text.replace("%", "%%").replace("\0", "\\0")


def _literal_position(position: Position) -> Position:
    caller = position.caller and _literal_position(position.caller)
    return position._replace(file=literal(position.file), caller=caller)


def located(position: Position | None, severity: str, format_: str) -> str:
    """The object holds no source, so the line is not quoted."""
    if position is None:
        return format_
    return _literal_position(position).describe(severity, format_, quote=False)


def _format_of(site: abi.Site) -> str:
    """It takes four strings: the severity, the record's two values, and an ending."""
    if not isinstance(site.description, abi.Message):
        return ""
    message = literal(site.description.format).format("%2$s", "%3$s")
    return _ALL_FIELDS + located(site.position, "%1$s", f"{message}%4$s")


@support(*COLD)
def _append_site(
    cx: FunctionContext, text: Val, site: Val, severity: Val, first: Val, second: Val, ending: Val
) -> None:
    formats = [_format_of(site) for site in libc.object_of(cx).kernel_sites]
    values = (_phrase(cx, "%lld", value) for value in (first, second))
    _append(cx, text, libc.nth_string(cx, formats, site - 1), severity, *values, ending)


def _append(cx: FunctionContext, text: Val, format_: Val | str, *values: Operand | str) -> None:
    used = libc.length(cx, text)
    libc.snprintf(cx, text.at(used), TEXT_BYTES - used, format_, *values)


def _phrase(cx: FunctionContext, format_: Val | str, number: Val) -> Val:
    return libc.snprintf(cx, cx.stack(_PHRASE_BYTES), _PHRASE_BYTES, format_, number)


def _ending(cx: FunctionContext, is_needed: Val, format_: str, number: Val) -> Val:
    return _phrase(cx, is_needed.select(libc.string(cx, format_), libc.string(cx, "")), number)


def _word(record: Val, word: int) -> Val:
    return field_of(record, word).load()


def _explain(cx: FunctionContext, text: Val, record: Val, severity: str) -> None:
    blocks = abi.Launch(cx.field(Call.LAUNCH).load(POINTER)).blocks.end.load()
    ending = _ending(cx, blocks > 1, " (block %lld)", _word(record, _BLOCK))
    site, first, second = (_word(record, word) for word in (_SITE, _FIRST, _SECOND))
    _append_site(cx, text, site, libc.string(cx, severity), first, second, ending)


def _lower_of(best: Val, record: Val, counts: Val) -> Val:
    """`record` if it `counts` and is from a lower block than `best`, or `best` has no site."""
    is_lower = _word(best, _SITE).eq(0) | (_word(record, _BLOCK) < _word(best, _BLOCK))
    return (counts & is_lower).select(record, best)


def _no_record(cx: FunctionContext) -> Val:
    return libc.variable(cx, "no record", abi.Report.SIZE)


# Warnings


def _for_warnings(
    cx: FunctionContext, body: Callable[..., Sequence[Val] | None], initial: Sequence[Val] = ()
) -> Sequence[Val]:
    def of_thread(thread: Val, *carried: Val) -> Sequence[Val]:
        records = abi.Worker(cores_of(thread)).warnings
        count = abi.Worker(cores_of(thread)).warning_count.load()
        return cx.for_(0, count, 1, lambda i, *rest: body(records[i].ptr, *rest), carried)

    return for_threads(cx, of_thread, initial)


@support(*COLD)
def show_warnings(cx: FunctionContext) -> None:
    """Each site warns once in the life of the program, with the record of its lowest block."""
    site_count = len(libc.object_of(cx).kernel_sites)
    have_warned = libc.variable(cx, "have warned", (site_count + 1) * abi.WORD_BYTES)

    def show(site: Val) -> None:
        def choose(record: Val, best: Val) -> list[Val]:
            return [_lower_of(best, record, _word(record, _SITE).eq(site))]

        (text := cx.stack(TEXT_BYTES)).store(cx.constant(0, i8))
        _explain(cx, text, _for_warnings(cx, choose, [_no_record(cx)])[0], "warning")
        _append(cx, text, "\n")
        libc.call(cx, "fputs", text, libc.stream(cx, "stderr"))

    def visit(record: Val) -> None:
        site = _word(record, _SITE)
        is_new = atomic_exchange(have_warned.at(site * abi.WORD_BYTES), 1).eq(0)
        cx.if_(is_new, lambda: show(site))

    _for_warnings(cx, visit)


# Faults


def _explain_deadlock(cx: FunctionContext, text: Val, cores: Val) -> None:
    """Lists each place where cores wait once, with the first of them."""
    core_count = abi.Worker(cores).core_count.load()

    def is_waiting(index: Val) -> Val:
        return (
            abi.Core(cores.at(index * abi.CORE_BYTES)).state.status.load().eq(abi.Status.SUSPENDED)
        )

    def wait_of(index: Val, word: int) -> Val:
        return _word(abi.Core(cores.at(index * abi.CORE_BYTES)).state.wait.ptr, word)

    def count_alike(index: Val, start: Operand, stop: Val) -> Val:
        def add(other: Val, count: Val) -> list[Val]:
            site, subject = (wait_of(other, w).eq(wait_of(index, w)) for w in (_SITE, _FIRST))
            return [count + (is_waiting(other) & site & subject).resize(64)]

        return cx.for_(start, stop, 1, add, [cx.constant(0)])[0]

    def note(index: Val) -> None:
        site, others = wait_of(index, _SITE), count_alike(index, index + 1, core_count)

        def start() -> None:
            sites = libc.object_of(cx).kernel_sites
            headlines = [located(site.position, "error", abi.DEADLOCK.format) for site in sites]
            _append(cx, text, libc.nth_string(cx, headlines, site - 1))

        cx.if_(text.load(i8).eq(0), start)
        _append(cx, text, "\n")
        ending = _ending(cx, others > 0, ", and so do %lld more", others)
        subject, core = wait_of(index, _FIRST), wait_of(index, _BLOCK)
        _append_site(cx, text, site, libc.string(cx, "note"), subject, core, ending)

    def visit(index: Val) -> None:
        cx.if_(is_waiting(index) & count_alike(index, 0, index).eq(0), lambda: note(index))

    cx.for_(0, core_count, 1, visit)


@support(*COLD)
def explain_fault(cx: FunctionContext) -> Val:
    """Writes the text for the fault of the lowest block, and tells whether there is one."""
    sites, text = libc.object_of(cx).kernel_sites, cx.field(Call.ERROR).load(POINTER)

    def choose(thread: Val, best: Val) -> list[Val]:
        record = abi.Worker(cores_of(thread)).fault.ptr
        return [_lower_of(best, record, _word(record, _SITE).ne(0))]

    (fault,) = for_threads(cx, choose, [_no_record(cx)])
    site = _word(fault, _SITE)
    is_deadlock = site.like(0).ne(0)
    for number, (message, _) in enumerate(sites, 1):
        if message == abi.DEADLOCK:
            is_deadlock |= site.eq(number)
    cx.if_(
        is_deadlock,
        lambda: _explain_deadlock(cx, text, fault.at(-abi.Worker.fault.offset)),
        lambda: cx.if_(site.ne(0), lambda: _explain(cx, text, fault, "error")),
    )
    return site.ne(0)
