"""The CPU quota of the process that calls an object, found as `pypto_mlir.cgroups` finds it."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import i8, i64

from pypto_mlir import cgroups
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.emit.atomics import atomic_exchange, atomic_load
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

_NO_QUOTA = 1 << 62
_PATH_BYTES = 4096
_NUMBERS_BYTES = 64


def cpu_quota(cx: FunctionContext) -> Val:
    """The least quota, in whole CPUs. It is read only once, since that outlasts a small kernel."""
    saved = libc.variable(cx, "CPU quota", abi.WORD_BYTES)

    def read() -> None:
        atomic_exchange(saved, _least_quota(cx))

    cx.if_(atomic_load(saved).eq(0), read)
    return atomic_load(saved)


def _for_lines(cx: FunctionContext, path: Val | str, line: Val, body: Callable[[], None]) -> None:
    """Reads each line of a file into `line`. A file that cannot be opened has none."""
    file = libc.call(cx, "fopen", path, "re", result=POINTER)

    def has_next() -> tuple[Val, list[Val]]:
        text = libc.call(cx, "fgets", line, libc.c_int(cx, _PATH_BYTES), file, result=POINTER)
        return ~libc.is_null(cx, text), []

    def read() -> None:
        cx.while_(has_next, body)
        libc.call(cx, "fclose", file)

    cx.if_(~libc.is_null(cx, file), read)


def _cut(cx: FunctionContext, text: Val, separator: str) -> Val:
    """Ends the text at its first `separator`, and gives what follows, which may be empty."""
    end = text.at(libc.call(cx, "strcspn", text, separator, result=i64))
    rest = end.at(end.load(i8).ne(0).resize(64))
    end.store(cx.constant(0, i8))
    return rest


def _names(cx: FunctionContext, controllers: Val, controller: str) -> Val:
    """Whether a list with commas between its items has this one."""
    listed = libc.snprintf(cx, cx.stack(_PATH_BYTES), _PATH_BYTES, ",%s,", controllers)
    return ~libc.is_null(cx, libc.call(cx, "strstr", listed, f",{controller},", result=POINTER))


def _quota_of(cx: FunctionContext, hierarchy: cgroups.Hierarchy, group: Val) -> Val:
    path, line = cx.stack(_PATH_BYTES), cx.stack(_PATH_BYTES)
    numbers, rest = cx.stack(_NUMBERS_BYTES), cx.stack(abi.WORD_BYTES)

    def append() -> None:
        used = libc.length(cx, numbers)
        libc.snprintf(cx, numbers.at(used), _NUMBERS_BYTES - used, "%s ", line)

    numbers.store(cx.constant(0, i8))
    for name in hierarchy.files:
        parts = (cgroups.MOUNT, hierarchy.controller, group, name)
        _for_lines(cx, libc.snprintf(cx, path, _PATH_BYTES, "%s/%s/%s/%s", *parts), line, append)
    quota = libc.call(cx, "strtoll", numbers, rest, libc.c_int(cx, 10), result=i64)
    period = libc.call(cx, "strtoll", rest.load(POINTER), rest, libc.c_int(cx, 10), result=i64)
    rounded_up = (quota - 1).apply(arith.DivUIOp, period.smax(1)) + 1
    return ((quota > 0) & (period > 0)).select(rounded_up, _NO_QUOTA)


@support(*COLD)
def _least_quota(cx: FunctionContext) -> Val:
    least, line = cx.stack(abi.WORD_BYTES), cx.stack(_PATH_BYTES)

    def climb(hierarchy: cgroups.Hierarchy, group: Val) -> None:
        def visit() -> tuple[Val, list[Val]]:
            least.store(least.load().smin(_quota_of(cx, hierarchy, group)))
            slash = libc.call(cx, "strrchr", group, libc.c_int(cx, ord("/")), result=POINTER)
            return ~libc.is_null(cx, slash), [slash]

        cx.while_(visit, lambda slash: slash.store(cx.constant(0, i8)))

    def read_membership() -> None:
        controllers = _cut(cx, line, ":")
        group = _cut(cx, controllers, ":")
        _cut(cx, group, "\n")
        for hierarchy in cgroups.HIERARCHIES:
            is_member = _names(cx, controllers, hierarchy.controller)
            cx.if_(is_member, partial(climb, hierarchy, group))

    least.store(_NO_QUOTA)
    _for_lines(cx, cgroups.MEMBERSHIPS, line, read_membership)
    return least.load()
