"""How many threads a call from C may use, as `runtime.settings.thread_count` finds it."""

import os

from xdsl.dialects.builtin import i8, i64

from pypto_mlir.environment import NUM_THREADS
from pypto_mlir.lowering.aot import cgroups, libc
from pypto_mlir.lowering.emit.builder import POINTER, Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, support

_CPU_SET_BYTES = 128
_WHITE_SPACE = " \t\n\v\f\r"


def _cpu_count(cx: FunctionContext) -> Val:
    def online() -> list[Val]:
        name = libc.c_int(cx, os.sysconf_names["SC_NPROCESSORS_ONLN"])
        return [libc.call(cx, "sysconf", name, result=i64).smax(1)]

    if not hasattr(os, "sched_getaffinity"):
        return online()[0]
    cpus = cx.stack(_CPU_SET_BYTES)
    error = libc.call(cx, "sched_getaffinity", libc.c_int(cx, 0), _CPU_SET_BYTES, cpus)
    allowed = cpus.load(int_type(8 * _CPU_SET_BYTES)).intrinsic("ctpop").resize(64)
    return cx.if_(error.ne(0), online, lambda: [allowed])[0]


@support("noinline")
def wanted_threads(cx: FunctionContext) -> Val:
    """`PYPTO_NUM_THREADS`, or else one for each usable CPU; 0 if the variable is not valid."""

    def skip(text: Val, characters: str) -> Val:
        return text.at(libc.call(cx, "strspn", text, characters, result=i64))

    def default() -> list[Val]:
        return [_cpu_count(cx).smin(cgroups.cpu_quota(cx))]

    def parse() -> list[Val]:
        count = libc.call(cx, "strtoll", start, libc.null(cx), libc.c_int(cx, 10), result=i64)
        rest = skip(skip(start, "0123456789"), _WHITE_SPACE)
        return [rest.load(i8).eq(0).select(count, 0)]

    setting = libc.call(cx, "getenv", NUM_THREADS.name, result=POINTER)
    start = skip(libc.is_null(cx, setting).select(libc.string(cx, ""), setting), _WHITE_SPACE)
    return cx.if_(start.load(i8).eq(0), default, parse)[0]
