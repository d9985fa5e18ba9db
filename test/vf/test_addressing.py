import textwrap

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.vf.memory import create_addr_reg
from support.kernels import load
from support.vector_programs import VectorProgram, program

I32 = pl.DT_INT32

HELPERS = """
    @pl.vector_function
    def peek(out, pointer, step):
        vf.store(out, vf.load_align(pointer, step, dist=pl.LoadDist.BRC, post_update=True), 1)

    @pl.vector_function
    def look(out, pointer, offset):
        vf.store(out, vf.load_align(pointer, offset, dist=pl.LoadDist.BRC), 1)
"""


def visited(body, n=3):
    """The elements of `a` that the calls of `peek` (post-updating) and `look` read, in order."""
    helpers = load(HELPERS)
    body = textwrap.dedent(body).replace("peek(", "peek(out, ").replace("look(", "look(out, ")
    run = VectorProgram(body, {"a": I32, "out": I32}, 1024, peek=helpers.peek, look=helpers.look)
    out = run(a=np.arange(1, 257, dtype=np.int32), n=n).out
    return (out[out > 0] - 1).tolist()


CURSORS = {
    "peek(a, 2); peek(a, n); peek(a, [1, -250]); peek(a, 0); look(a, 1)": [0, 2, 5, 11, 1],
    "p = a; peek(a, 1); peek(p, 1); peek(a + 8, 1); peek(a + 0, 1)": [0, 1, 8, 0],
    "p = a + 8; peek(p, 1); peek(a + 2 * 4, 1); peek(8 + a, 1); peek(p + 1, 1)": [8, 9, 10, 9],
    "for i in pl.range(3): peek(a + n * 2, 1)\npeek(a + n * 2, 1)": [6, 7, 8, 9],
    "for i in pl.range(3): p = a + 8; peek(p, 1)": [8, 9, 10],
    "for i in pl.range(2): peek(a + i * 8, 1); peek(a + i * 8, 1)": [0, 1, 8, 9],
    "for i in pl.range(2):\n for j in pl.range(2): peek(a + i * 8 + 4, 1)": [4, 5, 12, 13],
    "for i in pl.range(2): k = n; peek(a + k, 1); peek(a + k, 1)": [3, 4, 3, 4],
    "for i in pl.range(2): k = 8; peek(a + k, 1); peek(a + k, 1)": [8, 9, 8, 9],
    "k = 0\nfor i in pl.range(4):\n peek(a + k, 1)\n if i == 1: k += 8": [0, 1, 8, 9],
    "k = n; p = a + k; k += 8; q = a + k; peek(p, 1); peek(q, 1); peek(p, 1)": [3, 11, 4],
    "p = a + 0\nfor i in pl.range(2): peek(p, 1); peek(p, 1); p += 8": [0, 1, 8, 9],
    "for i in pl.range(4):\n if i == 1: continue\n peek(a, 2)\n if i == 2: break": [0, 2],
    "for i in pl.range(2): p = [a + 8, a + 16][i]; peek(p, 1); peek(p, 1)": [8, 9, 16, 17],
}


@pytest.mark.parametrize(("body", "elements"), CURSORS.items())
def test_each_pointer_has_one_cursor(body, elements):
    assert visited(body) == elements


def test_three_post_updating_stores_append():
    body = (
        "for i in pl.range(3): vf.store_align(t, vf.full(i + 1), everything, 64, post_update=True)"
    )
    assert program(body, 1024, t=I32)().t.tolist() == np.repeat([1, 2, 3, 0], 64).tolist()


def test_cursors_belong_to_one_parameter_and_one_call():
    kernel = load("""
        @pl.vector_function
        def append(first, second, value):
            vf.store(first, vf.full(value, dtype=pl.DT_INT64), 2)
            vf.store(first, vf.full(value + 1, dtype=pl.DT_INT64), 1)
            vf.store(second, vf.full(value + 2, dtype=pl.DT_INT64), 1)

        @pl.jit
        def kernel(out: pl.Tensor[[1, 32], pl.DT_INT64]):
            tile = pl.make_tile(pl.TileType([1, 32], pl.DT_INT64), addr=0)
            pl.load(tile, out, [0, 0])
            for value in pl.range(10, 30, 10):
                append(tile, tile, value)
            pl.store(out, tile, [0, 0])
    """).kernel
    kernel(out := np.zeros((1, 32), np.int64))
    assert out[0, :4].tolist() == [22, 20, 21, 0]


@pytest.mark.parametrize(
    ("arguments", "strides", "size"),
    [
        ("16, n", [16, 3], 4),
        ("n", [3], 4),
        ("16, 1, 99", [16, 1, 99], 4),
        ("stride0=32, stride1=2, dtype=pl.DT_FP16", [32, 2], 2),
        ("8, 1, pl.DT_INT64", [8, 1], 8),
    ],
)
def test_an_address_register_counts_trips(arguments, strides, size):
    body = f"""
        for i in pl.range(5, 9, 2):
            for j in pl.range(n, 6):
                peek(a + 1, vf.create_addr_reg({arguments}))
    """
    offsets = [create_addr_reg([i, j], strides, size) for i in range(2) for j in range(3)]
    assert visited(body) == [1 + offset // 4 for offset in offsets]


def test_the_older_address_register_uses_the_loop_variables():
    body = """
        for i in pl.range(5, 9, 2):
            for j in pl.range(1, n):
                look(a, vf.create_addr_reg(j, 1, i, 10))
    """
    assert visited(body) == [51, 52, 71, 72]


@pytest.mark.parametrize(
    "line",
    [
        "x = vf.load_align(a, n, post_update=True)",
        "x = vf.load_align(a, [n, 0])",
        "x = vf.load_align(a, vf.create_addr_reg(n))",
        "x = vf.load(a, n)",
    ],
)
def test_no_step_wraps_back_into_memory(line):
    run = program(f"for i in pl.range(2): {line}", a=I32)
    for step in [2**58, 2**62, -(2**62), -(2**63), 2**32]:
        with pytest.raises(KernelError, match="outside on-chip memory"):
            run(n=step)


REFUSALS = {
    "r = vf.create_addr_reg(1)": "inside a pl.range loop",
    "for i in pl.range(2): r = vf.create_addr_reg(1, 2, 3, 4, 5)": "1 to 4 axes, but got 5",
    "for i in pl.range(2): r = vf.create_addr_reg(f)": "must be an integer",
    "for i in pl.range(2): r = vf.create_addr_reg(1, dtype=pl.DT_HF8)": "8 to 64 bits",
}


@pytest.mark.parametrize(("body", "message"), REFUSALS.items())
def test_illegal_address_registers_are_refused(body, message):
    with pytest.raises(CompileError, match=message):
        program(body, a=I32)()
