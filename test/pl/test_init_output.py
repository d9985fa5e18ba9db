"""`pl.init_output` works through the first 8 KiB of Vec memory, on two pipes and under mutex 0."""

import numpy as np
import pytest

from pypto_mlir.dialects.pl import InitOutputOp
from pypto_mlir.dialects.placement import Core, core_of
from support.checked_cases import TensorCases
from support.kernels import block, kernel, suite
from support.releases import expect_verdicts


def test_it_overwrites_the_first_8192_bytes_of_a_tile_whose_copy_was_deferred():
    main = kernel(
        "x: T[[1, 4112], F16], y: T[[2, 4112], F16], z: T[[4], F16]",
        """
        t = tile([1, 4112], F16)
        for row in pl.range(2):
            pl.load(t, x, [0, 0])
            pl.init_output(z, size=1, value=row + 2)
            pl.store(y, t, [row, 0])
        """,
    )
    x, y, z = np.ones((1, 4112), np.float16), np.zeros((2, 4112), np.float16), np.zeros(4, "f2")
    main(x, y, z)
    assert y.tolist() == [[value] * 4096 + [1] * 16 for value in (2, 3)]
    assert (z.tolist(), x.max()) == ([3, 0, 0, 0], 1)


CASES = TensorCases(
    {
        "fill, then load": """
            pl.init_output(y, size=64)
            flag(MTE3, MTE2)  # fix
            pl.load(low, x, [0, 0])
        """,
        "load, then fill": """
            pl.load(low, x, [0, 0])
            flag(MTE2, V)  # fix
            pl.init_output(y, size=64)
        """,
        "read back": """
            pl.init_output(y, size=64)
            flag(MTE3, MTE2)  # fix
            pl.load(high, y, [0, 0])
        """,
        "ordered": """
            pl.load(high, x, [0, 0])
            pl.init_output(y, size=64, value=1)
            pl.init_output(y, offset=32, size=64, value=2)
            slot = group(0, [0]).next()
            pl.store(y, slot, [2, 0])
            pl.load(slot, x, [0, 0])
        """,
    },
    section="vector",
    before="low, high = tile([1, 64], F32, addr=0x1F00), tile([1, 64], F32, addr=0x2000)",
)


@pytest.mark.parametrize(
    ("case", "fix", "tile", "span"),
    [
        ("fill, then load", "MTE3 to MTE2", "'low'", range(0x1F00, 0x2000)),
        ("load, then fill", "MTE2 to V", "its staging area", range(0x1F00, 0x2000)),
        ("read back", "MTE3 to MTE2", "'y'", range(256)),
    ],
)
def test_no_barrier_surrounds_it(case, fix, tile, span):
    (race,) = CASES.faulty(case)
    assert (race.byte_range, race.count) == (span, 1)
    assert f"memory in {tile}, " in race.message
    assert race.fix.endswith(f"add a flag from {fix} here")
    assert ("move the tile to 0x2000" in race.fix) == (case != "read back")


def test_mutex_0_orders_it_and_it_leaves_defined_bytes():
    assert CASES("ordered") == []
    assert CASES.y.ravel()[:192].tolist() == [1] * 32 + [2] * 64 + [0] * 32 + [2] * 64


FILL = "pl.init_output(y, size=3, value=7)"
VECTOR, CUBE = (f"with pl.section_{core}()" for core in ("vector", "cube"))


@pytest.mark.parametrize(
    ("body", "is_portable", "core"),
    [
        (block(suite(VECTOR, FILL), suite(CUBE, "pass")), True, Core.VECTOR),
        (block(FILL, suite(VECTOR, "pass")), True, Core.VECTOR),
        (FILL, False, Core.VECTOR),
        (block(FILL, suite(CUBE, "pass"), suite(VECTOR, "pass")), False, Core.VECTOR),
        (block(FILL, suite(CUBE, "pass")), False, Core.CUBE),
        (suite(CUBE, FILL), False, Core.CUBE),
    ],
)
def test_where_it_stands(body, is_portable, core):
    main = kernel("y: pl.Tensor[[4], pl.DT_INT32]", body)
    expect_verdicts(main, "refuse run run" if is_portable else "refuse refuse warn", FILL)
    ops = main.definition.translate().module.walk()
    assert [core_of(op) for op in ops if isinstance(op, InitOutputOp)] == [core]
    main(y := np.zeros(4, np.int32))
    assert y.tolist() == [7, 7, 7, 0]
