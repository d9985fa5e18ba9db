"""The CPU's floating-point control register, which every thread has a copy of.

A program may flush subnormals, round upwards or trap, and a kernel's results must stay the same.
The register is written directly: `fesetenv` takes far longer, and each libc has its own way to
name the default.
"""

import platform

from xdsl.dialects.builtin import i32, i64

from pypto_mlir.lowering.emit.builder import IRBuilder, Val

_DEFAULT_MXCSR, _DEFAULT_FPCR = 0x1F80, 0


def _is_arm() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64")


def read(cx: IRBuilder) -> Val:
    """The register's value, as an `i64`."""
    if _is_arm():
        return cx.intrinsic("aarch64.get.fpcr", [], i64)
    cx.call_intrinsic("x86.sse.stmxcsr", word := cx.stack(4))
    return word.load(i32).resize(64)


def write(cx: IRBuilder, control: Val) -> None:
    if _is_arm():
        cx.call_intrinsic("aarch64.set.fpcr", control)
        return
    (word := cx.stack(4)).store(control.resize(32))
    cx.call_intrinsic("x86.sse.ldmxcsr", word)


def reset(cx: IRBuilder) -> None:
    """Sets the default mode: round to nearest even, keep subnormals, and trap on nothing."""
    write(cx, cx.constant(_DEFAULT_FPCR if _is_arm() else _DEFAULT_MXCSR))
