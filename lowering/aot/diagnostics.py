"""The faults and warnings of a C call, chosen and worded as in `runtime.reporting.faults`."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i1, i8

from pypto_mlir.errors import Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import messages
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.call import Thread, for_threads, this_call
from pypto_mlir.lowering.aot.sites import SiteTable
from pypto_mlir.lowering.emit.atomics import atomic_exchange
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

TEXT_BYTES = 4096
"""The room for the text of an error or a warning. The rest is cut."""
_PHRASE_BYTES = 64
_ALL_FIELDS = "%1$.0s%2$.0s%3$.0s%4$.0s"
"""A format that prints nothing. One that numbers its arguments may not leave any out."""
_UNKNOWN_FAULT = "the kernel has stopped, for a reason that only a launch from Python can tell"


def _literal_position(position: Position) -> Position:
    caller = position.caller and _literal_position(position.caller)
    return position._replace(file=libc.literal(position.file), caller=caller)


def located(position: Position | None, severity: str, format_: str) -> str:
    """A `printf` format with a position before it. An object has no source lines to quote."""
    if position is None:
        return format_
    return _literal_position(position).describe(severity, format_, quote=False)


def _format_of(site: abi.Site) -> str:
    """A site's format, which takes four strings: the severity, two values, and an ending."""
    message = libc.printf_format(site.description.format, "%2$s", "%3$s")
    return _ALL_FIELDS + located(site.position, "%1$s", f"{message}%4$s")


@support(*COLD)
def _append_site(
    cx: FunctionContext, text: Val, site: Val, severity: Val, first: Val, second: Val, ending: Val
) -> None:
    format_ = SiteTable(cx, abi.Message).text(site, _format_of, _UNKNOWN_FAULT)
    values = (_phrase(cx, "%lld", value) for value in (first, second))
    _append(cx, text, format_, severity, *values, ending)


def _append(cx: FunctionContext, text: Val, format_: Val | str, *values: Operand | str) -> None:
    used = libc.length(cx, text)
    libc.snprintf(cx, text.at(used), TEXT_BYTES - used, format_, *values)


def _phrase(cx: FunctionContext, format_: Val | str, number: Val) -> Val:
    return libc.snprintf(cx, cx.stack(_PHRASE_BYTES), _PHRASE_BYTES, format_, number)


def _ending(cx: FunctionContext, is_needed: Val, format_: str, number: Val) -> Val:
    return _phrase(cx, is_needed.select(libc.string(cx, format_), libc.string(cx, "")), number)


def _explain(cx: FunctionContext, text: Val, report: abi.Report, severity: str) -> None:
    blocks = abi.Launch(this_call(cx).launch.load()).blocks.end.load()
    in_block = libc.printf_format(messages.IN_BLOCK, block="%lld")
    ending = _ending(cx, blocks > 1, in_block, report.core.load())
    site, first, second = report.site.load(), report.first.load(), report.second.load()
    _append_site(cx, text, site, libc.string(cx, severity), first, second, ending)


def _is_lower(report: abi.Report, best: abi.Report) -> Val:
    """Whether `report` is from a lower block than `best`, or `best` is empty."""
    return best.site.load().eq(0) | (report.core.load() < best.core.load())


# Warnings


def _for_warnings(
    cx: FunctionContext, body: Callable[..., Sequence[Val] | None], initial: Sequence[Val] = ()
) -> Sequence[Val]:
    """A loop like `cx.for_`, whose `body` gets the `abi.Report` of each warning of the call."""

    def of_thread(thread: Thread, *carried: Val) -> Sequence[Val]:
        warnings, count = thread.worker.warnings, thread.worker.warning_count.load()
        return cx.for_(0, count, 1, lambda index, *rest: body(warnings[index], *rest), carried)

    return for_threads(cx, of_thread, initial)


@support(*COLD)
def show_warnings(cx: FunctionContext) -> None:
    """Writes warnings to `stderr`: each site's once in the program's life, for its lowest block."""
    table = SiteTable(cx, abi.Message)
    have_warned = libc.word_variables(cx, "have warned", len(table.sites))

    def show(warning: abi.Report) -> None:
        def choose(other: abi.Report, best: Val) -> list[Val]:
            is_alike = other.site.load().eq(warning.site.load())
            return [(is_alike & _is_lower(other, abi.Report(best))).select(other.ptr, best)]

        (lowest,) = _for_warnings(cx, choose, [warning.ptr])
        text = cx.stack(TEXT_BYTES)
        text.store(cx.constant(0, i8))
        _explain(cx, text, abi.Report(lowest), "warning")
        _append(cx, text, "\n")
        libc.call(cx, "fputs", text, libc.stream(cx, "stderr"))

    def visit(warning: abi.Report) -> None:
        index = table.index_of(warning.site.load())

        def show_if_new() -> None:
            cx.if_(atomic_exchange(have_warned[index], 1).eq(0), lambda: show(warning))

        cx.if_(index < len(table.sites), show_if_new)

    _for_warnings(cx, visit)


# Faults


def _explain_deadlock(cx: FunctionContext, text: Val, thread: Thread) -> None:
    """Writes a note for each site and subject of a wait, which names its first core."""
    core_count = thread.worker.core_count.load()

    def is_waiting(index: Val) -> Val:
        return thread.core(index).state.status.load().eq(abi.Status.SUSPENDED)

    def count_alike(wait: abi.Report, start: Operand, stop: Val) -> Val:
        def add(index: Val, count: Val) -> list[Val]:
            other = thread.core(index).state.wait
            same_site = other.site.load().eq(wait.site.load())
            same_subject = other.first.load().eq(wait.first.load())
            return [count + (is_waiting(index) & same_site & same_subject).resize(64)]

        return cx.for_(start, stop, 1, add, [cx.constant(0)])[0]

    def headline(site: abi.Site) -> str:
        return located(site.position, "error", abi.DEADLOCK.format)

    def note(wait: abi.Report, others: Val) -> None:
        site, subject, core = wait.site.load(), wait.first.load(), wait.core.load()

        def start() -> None:
            _append(cx, text, SiteTable(cx, abi.Message).text(site, headline, abi.DEADLOCK.format))

        cx.if_(text.load(i8).eq(0), start)
        _append(cx, text, "\n")
        wait_too = libc.printf_format(messages.OTHERS_WAIT_TOO, count="%lld")
        ending = _ending(cx, others > 0, wait_too, others)
        _append_site(cx, text, site, libc.string(cx, "note"), subject, core, ending)

    def visit(index: Val) -> None:
        wait = thread.core(index).state.wait
        is_first = is_waiting(index) & count_alike(wait, 0, index).eq(0)
        cx.if_(is_first, lambda: note(wait, count_alike(wait, index + 1, core_count)))

    cx.for_(0, core_count, 1, visit)


@support(*COLD)
def explain_fault(cx: FunctionContext) -> Val:
    """Writes the text for the fault of the lowest block, and tells whether there is one."""
    call = this_call(cx)

    def choose(thread: Thread, best: Val) -> list[Val]:
        fault = thread.worker.fault
        is_better = fault.site.load().ne(0) & _is_lower(fault, Thread(best).worker.fault)
        return [is_better.select(thread.ptr, best)]

    (lowest,) = for_threads(cx, choose, [call.threads[0].load()], start=1)
    thread, text = Thread(lowest), call.error.load()
    site, is_deadlock = thread.worker.fault.site.load(), cx.constant(0, i1)
    for number, (message, _) in SiteTable(cx, abi.Message).sites.items():
        if message == abi.DEADLOCK:
            is_deadlock |= site.eq(number)
    cx.if_(
        is_deadlock,
        lambda: _explain_deadlock(cx, text, thread),
        lambda: cx.if_(site.ne(0), lambda: _explain(cx, text, thread.worker.fault, "error")),
    )
    return site.ne(0)
