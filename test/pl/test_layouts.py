"""Moves between layouts, and NZ tensors, against the address formulas."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from support.data import WILD, numbers, unpack
from support.kernels import kernel, line_of

ND, DN, NZ, ZN = pl.ND, pl.DN, pl.NZ, pl.ZN
F4, U8, F16, F32 = pl.DT_FP4E2M1, pl.DT_UINT8, pl.DT_FP16, pl.DT_FP32
BYTES = 1 << 16


def index(layout, shape, dtype, i, j, compact=0, valid=None):
    if layout in (DN, ZN):
        return index({DN: ND, ZN: NZ}[layout], shape[::-1], dtype, j, i, compact, valid[::-1])
    if layout is ND:
        return i * shape[1] + j
    strip = 256 // dtype.width
    pitch = -(-valid[0] // 16) * 16 + compact - 1 if compact else shape[0]
    return (j // strip * pitch + i) * strip + j % strip


def elements(memory, dtype):
    return unpack(memory[0]) if dtype.width < 8 else memory[0].view(f"u{dtype.size}").copy()


def mover(call, dtype, dst, src):
    """Each tile is (shape, address, layout, compact). The kernel shows all of the bytes."""
    return kernel(
        f"memory: T[[1, {BYTES}], U8], a: I64, b: I64, c: I64, d: I64, row: I64, column: I64",
        f"""
        raw = tile([1, {BYTES}], U8)
        dst = tile(DST[0], D, layout=DST[2], addr=DST[1], compact=DST[3])
        src = tile(SRC[0], D, layout=SRC[2], addr=SRC[1], compact=SRC[3])
        pl.load(raw, memory)
        pl.set_validshape(dst, [a, b])
        pl.set_validshape(src, [c, d])
        {call}
        pl.store(memory, raw)
        """,
        D=dtype,
        DST=dst,
        SRC=src,
    )


def check(form, dtype, dst, src):
    call = {"plain": "pl.move(dst, src)", "insert": "pl.insert(dst, src, [row, column])"}
    run = mover(call.get(form, "pl.move(dst, src, offset=[row, column])"), dtype, dst, src)
    rng = np.random.default_rng(0)
    for _ in range(25):
        memory = rng.integers(0, 256, (1, BYTES), np.uint8)
        valid = [[int(rng.choice([n, rng.integers(1, n + 1)])) for n in t[0]] for t in (dst, src)]
        offset = [int(rng.choice([0, 1, 7, 16, 64])) for _ in range(2)]
        i, j = np.indices({"plain": np.minimum(*valid), "extract": valid[0]}.get(form, valid[1]))
        shifted = {"plain": None, "extract": src}.get(form, dst)
        to, source = (
            t[1] * 8 // dtype.width
            + index(
                t[2],
                t[0],
                dtype,
                *np.add([i, j], np.reshape(offset, (2, 1, 1)) * (t is shifted)),
                max(t[3], t is dst and (dst[2], src[2]) == (NZ, ND)),  # That move always packs.
                v,
            )
            for t, v in zip((dst, src), valid, strict=True)
        )
        if np.unique(to).size < to.size:  # It writes a place twice, in no particular order.
            continue
        expected = elements(memory, dtype)
        expected[to] = expected[source]
        run(memory, *valid[0], *valid[1], *offset)
        assert_array_equal(elements(memory, dtype), expected)


@pytest.mark.parametrize(("to", "source"), list(itertools.product([ND, DN, NZ, ZN], repeat=2)))
def test_a_move_is_a_logical_copy(to, source):
    check("plain", F16, ((32, 48), 8192, to, 0), ((32, 48), 0, source, 0))


@pytest.mark.parametrize(
    ("form", "dtype", "dst", "src"),
    [
        ("plain", F16, ((65, 64), 16384, NZ, 0), ((64, 64), 0, ND, 0)),
        ("plain", F32, ((64, 32), 16384, NZ, 1), ((64, 32), 0, ND, 0)),
        ("plain", U8, ((65, 64), 16384, NZ, 2), ((64, 64), 0, ND, 0)),
        ("plain", F16, ((64, 64), 16384, ZN, 1), ((64, 64), 0, NZ, 2)),
        ("plain", F4, ((16, 192), 16384, NZ, 0), ((16, 192), 0, ND, 0)),
        ("plain", F16, ((32, 48), 0, NZ, 0), ((32, 48), 0, ND, 0)),
        ("plain", F32, ((16, 64), 32, ND, 0), ((16, 64), 0, ND, 0)),
        ("extract", F32, ((8, 16), 32768, ND, 0), ((32, 64), 0, ND, 0)),
        ("extract", F16, ((16, 32), 32768, NZ, 0), ((16, 32), 0, ND, 0)),
        ("extract", F4, ((16, 64), 32768, ND, 0), ((32, 256), 0, NZ, 0)),
        ("larger", F16, ((96, 128), 8192, NZ, 0), ((16, 48), 0, ND, 0)),
        ("insert", F16, ((96, 128), 8192, NZ, 0), ((17, 48), 0, NZ, 2)),
        ("insert", pl.DT_INT64, ((16, 80), 8192, ND, 0), ((4, 8), 0, ND, 0)),
    ],
)
def test_forms_pitches_widths_and_overlaps(form, dtype, dst, src):
    check(form, dtype, dst, src)


def test_no_move_leaves_on_chip_memory():
    run = mover("pl.insert(dst, src, [row, column])", F16, *[((16, 16), 0, NZ, 1)] * 2)
    memory = np.zeros((1, BYTES), np.uint8)
    for wild in (value for value in WILD if abs(value) > 1000):
        run(memory, 16, 16, 0, 16, wild, wild)
        for values in [(16, 16, wild, 0), (16, 16, 0, wild), (abs(wild + 1) - 1, 16, 0, 0)][
            : 2 + (wild < 2**62)
        ]:
            with pytest.raises(KernelError, match="outside on-chip memory"):
                run(memory, wild, wild, *values)


def test_an_nz_tensor_is_packed_in_strips():
    def packed(matrices):
        return matrices.reshape(2, 48, 4, 16).transpose(0, 2, 1, 3).reshape(2, 48, 64).copy()

    run = kernel(
        "x: T[[2, N, 64], F16, pl.NZ], y: T[[2, 48, 64], F16, pl.NZ], z: T[[16, 32], F16], n: I64",
        """
        nz, nd = tile([16, 32], F16, layout=pl.NZ), tile([16, 32], F16, addr=4096)
        pl.load(nz, x, [1, n, 16])
        pl.store_tile(y, nz, [1, 2, 1])
        pl.move(nd, nz)
        pl.store(z, nd)
        """,
    )
    x = numbers(2, 48, 64, dtype=np.int16).view(np.float16)
    y, expected, z = np.zeros_like(x), np.zeros_like(x), np.zeros((16, 32), np.float16)
    expected[1, 32:, 32:] = x[1, 5:21, 16:48]
    run(packed(x), y, z, 5)
    assert_array_equal(y, packed(expected))
    assert_array_equal(z, x[1, 5:21, 16:48])
    with pytest.warns(KernelWarning, match="reaches outside"):
        run(packed(x), y, z, 2**62)
    assert not z.any()


def test_a_transposing_load_fills_a_dn_tile():
    x, y = numbers(10, 12), np.zeros((8, 8), np.int32)
    kernel(
        "x: T[[N, N], I32], y: T[[8, 8], I32]",
        """
        dn, nd = tile([8, 8], I32, layout=pl.DN), tile([8, 8], I32, addr=1024)
        pl.load(dn, x, [1, 2], order=[1, 0])
        pl.move(nd, dn)
        pl.store(y, nd)
        """,
    )(x, y)
    assert_array_equal(y, x[1:9, 2:10].T)


def test_a_subscript_of_an_nz_tile_is_flattened_row_major():
    x = numbers(16, 16)
    kernel(
        "x: T[[16, 16], I32, pl.NZ]",
        """
        t = tile([16, 16], I32, layout=pl.NZ)
        pl.load(t, x)
        x[0, 0], x[0, 1] = t[3, 9], pl.getval(t, 57)
        """,
    )(x)
    assert x[0, :2].tolist() == [58, 58]


REFUSALS = {
    "pl.move(nd, tile([16, 32], F32))": "dtype mismatch",
    "pl.move(nd, nz, [1])": "row, column",
    "pl.move(nd, nz, [-1, 0])": "non-negative",
    "pl.move(nd, nz, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec0)": "from an Acc tile",
    "pl.insert(nd, nd, [0, 0], scale=2.0)": "from an Acc tile",
    "pl.insert(nz, nd, [0, 0])": "two ND or two NZ",
    "pl.load(nz, x)": "cannot change the layout",
    "pl.load(nd, packed)": "needs an NZ tile",
    "pl.load(nz, packed, order=[1, 0])": "last two axes",
    "pl.load(nz, packed, [0, 8])": "multiple of 16 for its column offset",
    "pl.load(tile([17, 32], F16, layout=pl.NZ), packed)": "its tile rows",
    "pl.set_stride(packed, [1, 1])": "steps of an NZ tensor",
}


@pytest.mark.parametrize("line", REFUSALS)
def test_refusals(line):
    run = kernel(
        "x: T[[16, 32], F16], packed: T[[16, 32], F16, pl.NZ]",
        f"nd, nz = tile([16, 32], F16), tile([16, 32], F16, layout=pl.NZ)\n{line}",
    )
    with pytest.raises(CompileError, match=REFUSALS[line]) as caught:
        run.definition.translate()
    assert line_of(caught.value) == line
