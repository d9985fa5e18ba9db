"""printf, pto_assert and trap."""

import ctypes
import itertools
import textwrap

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from pypto_mlir.dialects.conversions import conversions_in
from support.kernels import ended_by_ctrl_c, line_of, load

CUT = "=> Output was cut: a core keeps 1 MiB of printed values per launch\n"


def kernel_with(body, parameters="n: pl.DT_INT32"):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return load(f"@pl.jit\ndef kernel({parameters}):\n{body}\n").kernel


def test_conversions_use_the_width_of_their_argument(capsys):
    @pl.jit
    def kernel(a: pl.DT_INT8, b: pl.DT_UINT16, c: pl.DT_INT64, d: pl.DT_UINT64, f: pl.DT_FP32):
        pl.printf("%d %i %d %d|", a, c, a < 0, -7)
        pl.printf("%u %x %u %x %u\n", b, b, d, c, True)
        pl.printf("%f %+08.3f %#06x %f\n", f, f, 255, 0.5)
        pl.printf("{0} {x} \\n é \0\n")

    kernel(-128, 65535, -(2**40), 2**64 - 1, 1.25)
    assert capsys.readouterr().out == (
        "=> Vec 0\n-128 -1099511627776 1 -7|65535 ffff 18446744073709551615 ffffff0000000000 1\n"
        "1.250000 +001.250 0x00ff 0.500000\n{0} {x} \\n é \0\n"
    )


def test_flags_agree_with_c():
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    # Apple's arm64 passes variadic arguments differently, so ctypes must know the fixed ones.
    libc.snprintf.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p]
    values = {
        "d": [0, 42, -42],
        "u": [0, 42],
        "x": [0, 255],
        "f": [0.0, -0.0, 2.5, -np.inf, np.nan],
    }
    flags = ["".join(some) for n in range(4) for some in itertools.combinations("-+ #0", n)]
    for *parts, letter in itertools.product(flags, ["", "1", "9"], ["", ".", ".0", ".4"], values):
        text = f"%{''.join(parts)}{letter}"
        for value in values[letter]:
            argument = ctypes.c_double(value) if letter == "f" else value
            libc.snprintf(buffer, 128, text.encode(), argument)
            assert conversions_in(text)[0].render(value) == buffer.value.decode(), text


@pytest.mark.parametrize("threads", ["1", "3"])
def test_output_is_grouped_by_core(capsys, monkeypatch, threads):
    monkeypatch.setenv("PYPTO_NUM_THREADS", threads)

    @pl.jit
    def kernel(n: pl.DT_INT32):
        with pl.section_vector():
            pl.printf("v%d", pl.get_block_idx())
            pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=0)
            pl.printf("!\n")
        with pl.section_cube():
            pl.printf("c%d", pl.get_block_idx())
            pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)

    for _ in range(2):
        kernel[2](0)
        assert capsys.readouterr().out == (
            "=> Cube 0\nc0\n=> Vec 0\nv0!\n=> Vec 1\nv1!\n"
            "=> Cube 1\nc1\n=> Vec 2\nv2!\n=> Vec 3\nv3!\n"
        )


def test_assertions_print_and_carry_on(capsys):
    kernel = kernel_with(
        """
        pl.pto_assert(n  >  0)
        pl.pto_assert(n % 2 == 0, "n is %d", n, loc=True)
        pl.pto_assert(format_str="two\\n", condition=(n > 0
            and n < 9))
        pl.printf("done", loc=n is None)
        """
    )
    kernel(2)
    assert capsys.readouterr().out == "=> Vec 0\ndone"
    kernel(-1)
    assert capsys.readouterr().out == (
        "=> Vec 0\nAssertion failed: n  >  0\n"
        f"[{kernel.definition.source.file}:4] Assertion failed: n % 2 == 0\nn is -1\n"
        "Assertion failed: n > 0 and n < 9\ntwo\ndone"
    )


def test_trap_raises_after_the_output(capsys):
    kernel = kernel_with('pl.printf("a")\nif n:\n    pl.trap()\npl.printf("b")')
    with pytest.raises(RuntimeError, match=r"aborted by pl\.trap") as caught:
        kernel(1)
    assert isinstance(caught.value, KernelError)
    assert line_of(caught.value) == "pl.trap()"
    kernel(0)
    assert capsys.readouterr().out == "=> Vec 0\na=> Vec 0\nab"


def test_output_is_cut_by_core_and_freed(capsys, monkeypatch):
    from pypto_mlir.runtime.launch import core_memory

    freed, free = [], core_memory._free
    monkeypatch.setattr(
        core_memory, "_free", lambda address: freed.append(address) or free(address)
    )
    monkeypatch.setenv("PYPTO_NUM_THREADS", "1")
    kernel = kernel_with('for i in pl.range(n):\n    pl.printf(".")')
    kernel[2](100_000)
    dots = "." * 32768
    assert capsys.readouterr().out == f"=> Vec 0\n{dots}\n=> Vec 1\n{dots}\n{CUT}"
    kernel(0)
    kernel(1)
    assert capsys.readouterr().out == "=> Vec 0\n."
    assert len(freed) == 2


def test_output_survives_an_interrupt(capsys):
    kernel = kernel_with('pl.printf("in")\nwhile n:\n    pass')
    kernel(0)
    with ended_by_ctrl_c(after=0.5):
        kernel(1)
    assert capsys.readouterr().out == "=> Vec 0\nin" * 2


def test_an_interrupt_does_not_wait_for_much_output(capsys, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "4")
    kernel = kernel_with('while n:\n    pl.printf(".")')
    kernel[4](0)
    with ended_by_ctrl_c(after=1):
        kernel[4](1)
    cores = "".join(f"=> Vec {core}\n{'.' * 8192}\n" for core in range(4))
    assert (
        capsys.readouterr().out == f"{cores}=> Output was cut, since the launch was interrupted\n"
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ('pl.printf("%s", n)', ValueError, "unsupported conversion '%s'"),
        ('pl.printf("100%%")', ValueError, "unsupported conversion '%%'"),
        ('pl.printf("%n", n)', ValueError, "unsupported conversion '%n'"),
        ('pl.printf("%lld", n)', ValueError, "unsupported conversion '%lld'"),
        ('pl.printf("%*d", n, n)', ValueError, "unsupported conversion"),
        ('pl.printf("50%")', ValueError, "unsupported conversion '%'"),
        ('pl.printf("%257d", n)', ValueError, "width of 257"),
        (f'pl.printf("%.{"9" * 5000}f", 1.0)', ValueError, "precision of 5000 digits"),
        ('pl.printf("%d")', ValueError, r"1 conversion\(s\) in its format but 0"),
        ("pl.printf(n)", TypeError, "must be a constant string"),
        ('pl.printf("%d", "a")', TypeError, "expected a scalar"),
        ('pl.printf("%u", n)', TypeError, "needs an unsigned integer"),
        ('pl.printf("%d", pl.astype(n, pl.DT_UINT8))', TypeError, "needs a signed integer"),
        ('pl.printf("%x", n > 0)', TypeError, "needs an integer for %x"),
        ('pl.printf("%f", pl.astype(n, pl.DT_FP16))', TypeError, "needs f32"),
        ('pl.printf("%p", n)', TypeError, "needs a pointer"),
        ('pl.printf("", loc=n)', TypeError, "loc must be a constant bool"),
        ("pl.pto_assert(n)", TypeError, "needs a bool"),
        ("pl.pto_assert(True, None, n)", ValueError, "but 1 argument"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message) as caught:
        kernel_with(call)(0)
    assert isinstance(caught.value, CompileError)
    assert line_of(caught.value) == call


def test_pointers_print_their_address(capsys):
    kernel = kernel_with('pl.printf("%p %p", p, pl.addptr(p, 3))', "p: pl.Ptr[pl.DT_INT32]")
    kernel(x := np.zeros(4, np.int32))
    assert capsys.readouterr().out == f"=> Vec 0\n{x.ctypes.data:#x} {x.ctypes.data + 12:#x}"
