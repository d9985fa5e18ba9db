"""The inputs of one element for each family of rules, worked out by hand or by NumPy."""

import numpy as np
import pytest

import pypto_mlir.language as lang
from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.pl.footprints import has_footprint
from pypto_mlir.passes.analysis.dependence import VariableAccess
from pypto_mlir.runtime.debug.recorded.rules.base import RULES
from support.cube_kernels import in_cube, whole_numbers
from support.explanations import explained, in_threads, inputs_of
from support.kernels import block, kernel, suite, switch


def cases(table):
    return pytest.mark.parametrize(
        ("statement", "at", "expected"), table, ids=lambda v: str(v)[:70]
    )


def statements_of(table):
    return tuple(dict.fromkeys(statement for statement, *_ in table))


def listed(**elements):
    return {name: sorted(numbers) for name, numbers in elements.items() if len(numbers)}


# Registers

LANES = np.arange(64)
WOVEN = np.stack([LANES, LANES + 64], axis=1).ravel()
REGISTERS = [
    # `a` and `b` hold x[0:64] and x[64:128]. `odd` is made of x[128:192], which holds 0, 1, 0, ...
    ("r = vf.add(a, b, every)", 5, [5, 69]),
    ("r = vf.add(a, b, odd)", 5, [5, 69, 133]),
    ("r = vf.add(a, b, odd)", 6, [134]),
    ("r = vf.add(a, b, first_8)", 8, []),
    ("r = b\nr = vf.move(a, odd)", 6, [70, 134]),
    ("r = vf.select(a, b, odd)", 5, [5, 133]),
    ("r = vf.select(a, b, odd)", 6, [70, 134]),
    ("r = vf.full(a, every, pos=pl.DuplicatePos.HIGHEST)", 5, [63]),
    ("r, _ = vf.mull(a, b, every)", 9, [9, 73]),
    ("_, r = vf.addc(a, b, odd, every)", 9, [9, 73, 137]),
    # Permutations
    ("r, _ = vf.interleave(a, b)", 11, [WOVEN[11]]),
    ("_, r = vf.interleave(a, b)", 10, [WOVEN[74]]),
    ("r, _ = vf.de_interleave(a, b)", 40, [80]),
    ("_, r = vf.de_interleave(a, b)", 3, [7]),
    ("r = vf.pack(a, part=pl.PackPart.UPPER, dtype=U16)", 33, [2, 3]),
    ("r = vf.pack(a, part=pl.PackPart.UPPER, dtype=U16)", 3, []),
    ("r = vf.unpack(vf.bit_cast(a, dtype=U16), part=pl.PackPart.UPPER, dtype=U32)", 7, [35]),
    ("r = vf.gather(a, b)", 5, [(69 + 3) % 64, 69]),
    ("r = vf.squeeze(a, odd, pl.SqueezeMode.NO_STORE_REG)", 2, [5, *range(128, 134)]),
    ("r = vf.unsqueeze(odd, dtype=U32)", 3, range(128, 131)),
    # Conversions
    ("r = vf.astype(vf.bit_cast(a, dtype=F32), every, dtype=F16)", 9, [9]),
    ("r = vf.astype(vf.bit_cast(a, dtype=I64), every, dtype=I32)", 8, [8, 9]),
    ("r = vf.astype(vf.bit_cast(a, dtype=I64), every, dtype=I32)", 9, []),
    ("r = vf.astype(vf.bit_cast(a, dtype=I32), every, dtype=I64)", 9, [8]),
    # Masks
    ("r = vf.full(1, vf.xor(odd, vf.gt(a, b, every), every), dtype=U32)", 4, [4, 68, 132]),
    ("m, _ = vf.interleave(odd, every, dtype=U32)\nr = vf.full(1, m, dtype=U32)", 6, [131]),
    ("m = vf.mask_gen_with_reg_tensor(a, offset=1)\nr = vf.full(1, m, dtype=U32)", 40, [3]),
    # Reductions
    ("r = vf.reduce_sum(a, every)", 0, range(64)),
    ("r = vf.reduce_sum(a, every)", 1, []),
    ("r = vf.reduce_max(a, first_8)", 1, range(8)),
    ("r = vf.reduce_max(a, every, datablock=True)", 2, range(16, 24)),
    ("r = vf.pair_reduce_sum(vf.bit_cast(a, dtype=F32), every)", 3, [6, 7]),
    # Distributions, in units of their own
    ("r = vf.load_align(src, 8, dist=pl.LoadDist.BRC_B32)", 50, [8]),
    ("r = vf.load_align(src, 8, dist=pl.LoadDist.BLK)", 50, [10]),
    ("r = vf.load_align(src, 8, dist=pl.LoadDist.E2B_B32)", 50, [14]),
    ("r = vf.load_align(src, 0, dist=pl.LoadDist.US_B16)", 50, [25]),
    ("r = vf.load_align(src, 0, dist=pl.LoadDist.DS_B16)", 50, [100, 101]),
    ("r = vf.load_align(src, 0, dist=pl.LoadDist.UNPK_B16)", 50, [25]),
    ("_, r = vf.load_align(src, 0, dist=pl.LoadDist.DINTLV_B32)", 50, [101]),
    ("r = vf.load(src + 3)", 50, [53]),
    ("r = vf.load_align(src, every, data_copy_mode=BLOCKS, block_stride=2)", 50, [98]),
    ("r = vf.gather(src, b, every)", 5, [69, 72]),
    ("vf.store_align(dst, a, every, dist=pl.StoreDist.PACK_B32); return", 5, [10, 11]),
    ("vf.store_align(dst, a, b, every, dist=pl.StoreDist.INTLV_B32); return", 11, [WOVEN[11]]),
    ("vf.store_align(dst, b, every, data_copy_mode=BLOCKS, block_stride=2); return", 17, [73]),
    ("vf.store_align(dst, a, odd); return", 6, [134]),
    ("vf.store_align(dst, odd); return", 1, range(136, 144)),
    ("vf.store(dst + 3, b, 5); return", 7, [68]),
    ("vf.scatter(dst, b, a, every); return", 7, [4, 68]),
]
_SHOW = "vf.store(dst, vf.bit_cast(r, dtype=U32), 64)"
_ON_REGISTERS = block(
    """
    every, first_8 = vf.create_mask(dtype=U32), vf.update_mask(8, dtype=U32)
    a, b = vf.load_align(src, 0), vf.load_align(src, 64)
    odd = vf.ne(vf.load_align(src, 128), 0, every)
    """,
    switch(
        text.removesuffix("; return") if "return" in text else f"{text}\n{_SHOW}"
        for text in statements_of(REGISTERS)
    ),
)
ON_REGISTERS = kernel(
    "x: T[[1, 192], U32], y: T[[1, 192], U32], case: I64",
    """
    src, dst = tile([1, 192], U32), tile([1, 192], U32, addr=1024)
    pl.load(src, x, [0, 0])
    pl.expands(dst, 0)
    run(src, dst, case)
    pl.store(y, dst, [0, 0])
    """,
    suite("@pl.vector_function\ndef run(src, dst, case)", _ON_REGISTERS),
    U16=lang.DT_UINT16,
    BLOCKS=lang.DataCopyMode.DATA_BLOCK_COPY,
)


@cases(REGISTERS)
@pytest.mark.filterwarnings("ignore::pypto_mlir.KernelWarning")
def test_registers(statement, at, expected):
    x = np.r_[np.arange(128) + 3, LANES % 2].astype(np.uint32)[None]
    case, y = statements_of(REGISTERS).index(statement), np.zeros_like(x)
    assert inputs_of(explained(ON_REGISTERS, x, y, case, of=y, at=(0, at))) == listed(x=expected)


# Tiles

CELLS = np.arange(8 * 64).reshape(8, 64)
TILES = [
    # `a`, `b` and `out` hold x, y and z, and `idx` holds 511, 510, ... The results are in `out`.
    ("pl.add(out, a, b)", (2, 5), {"x": [CELLS[2, 5]], "y": [CELLS[2, 5]]}),
    ("pl.mul(out, a, 3)", (2, 5), {"x": [CELLS[2, 5]]}),
    ("pl.neg(out[2:8, 8:64], a[1:7, 0:56])", (2, 9), {"x": [CELLS[1, 1]]}),
    ("pl.set_validshape(out, [2, 5]); pl.neg(out, a)", (1, 5), {"z": [CELLS[1, 5]]}),
    ("pl.expand_add(out, a, b, dim=1)", (2, 5), {"x": [CELLS[2, 5]], "y": [5]}),
    ("pl.expand_add(out, a, b)", (2, 5), {"x": [CELLS[2, 5]], "y": [CELLS[2, 0]]}),
    ("pl.mul_add_dst(out, a, b)", (0, 5), {"x": [5], "y": [5], "z": [5]}),
    ("pl.mul_add_dst(a, out, b)", (0, 5), {"y": [5], "z": [5]}),
    # The sum is written after the product, and here lands on it.
    ("pl.mul_add_dst(out[1:8, 0:64], out, b)", (1, 5), {"y": [5], "z": [5, CELLS[1, 5]]}),
    ("narrow(a, 4); narrow(b, 6); pl.partadd(out, a, b)", (0, 3), {"x": [3], "y": [3]}),
    ("narrow(a, 4); narrow(b, 6); pl.partadd(out, a, b)", (0, 5), {"y": [5]}),
    ("narrow(a, 4); narrow(b, 6); pl.partadd(out, a, b)", (0, 6), {"z": [6]}),
    ("pl.lt(bits, a, 70.0); pl.select(out, bits, b, out, tmp)", (1, 5), {"x": [69], "y": [69]}),
    ("pl.lt(bits, a, 70.0); pl.select(out, bits, b, out, tmp)", (1, 6), {"x": [70], "z": [70]}),
    # A comparison leaves the other bits of a row's last byte alone.
    (
        "pl.lt(bits, b, 0.0); narrow(a, 3); pl.lt(bits, a, 9.0); pl.select(out, bits, a, 0, tmp)",
        (0, 4),
        {"y": [4]},
    ),
    ("pl.init_output(x, offset=0, size=8, value=7.0)", (2, 5), {}),
    # Moving elements about
    ("pl.transpose(pl.reinterpret(out, shape=[64, 8]), a)", (1, 3), {"x": [CELLS.T.flat[67]]}),
    ("pl.move(tile([8, 32], F32), a, [0, 8])", (0, 35), {"x": [CELLS[1, 11]]}),
    ("pl.gather(out, a, idx, tmp)", (0, 5), {"x": [506], "indices": [5]}),
    ("pl.scatter(out, a, idx)", (0, 5), {"x": [506], "indices": [506]}),
    ("pl.gathermask(out, a, pattern_mode=4)", (0, 20), {"x": [CELLS[:, 1::4].flat[20]]}),
    ("hits(out, a, idx, tmp)", (1, 0), {"x": CELLS[1], "indices": [1]}),
    ("hits(out, a, idx, tmp)", (1, 63), {"x": CELLS[1], "indices": [1], "z": [127]}),
    # Reductions and sorts
    ("pl.sum(out, a, tmp)", (3, 0), {"x": CELLS[3]}),
    ("pl.sum(out, a, tmp)", (3, 1), {"z": [CELLS[3, 1]]}),
    ("narrow(a, 5); pl.maximum(out, a, tmp, dim=0)", (3, 0), {"x": CELLS[3, :5]}),
    ("pl.sum(out, a, tmp, dim=1)", (0, 9), {"x": CELLS[:, 9]}),
    (
        "pl.sort32(pl.reinterpret(out, shape=[4, 128]), a[0:4, 0:64], idx[0:4, 0:64])",
        (3, 0),
        {"x": CELLS[1, 32:], "indices": CELLS[1, 32:]},
    ),
    ("narrow(a, 5); pl.sort32(b, a, idx, out)", (0, 1), {"z": [1]}),
    ("pl.mrgsort(row(out, 512), row(a, 320), block_len=64)", (1, 0), {"x": range(256)}),
    ("pl.mrgsort(row(out, 512), row(a, 320), block_len=64)", (4, 0), {"z": [256]}),
    (
        "pl.mrgsort2(row(a, 8), row(b, 4), row(out, 512), row(tmp, 512))",
        (0, 11),
        {"x": range(8), "y": range(4)},
    ),
]
ON_TILES = kernel(
    "x: T[[8, 64], F32], y: T[[8, 64], F32], z: T[[8, 64], F32], "
    "indices: T[[8, 64], U32], case: I64",
    block(
        """
        out, a, b, tmp = [tile([8, 64], F32, addr=8192 * k) for k in range(4)]
        idx, bits = tile([8, 64], U32, addr=32768), tile([8, 32], U8, addr=40960)
        pl.load(a, x, [0, 0]); pl.load(b, y, [0, 0]); pl.load(out, z, [0, 0])
        pl.load(idx, indices, [0, 0])
        """,
        switch(statements_of(TILES)),
        "pl.store(z, tile([8, 64], F32), [0, 0])",
    ),
    """
def narrow(t, columns):
    pl.set_validshape(t, [8, columns])

def row(t, columns):
    whole = pl.reinterpret(t, shape=[1, 512])
    pl.set_validshape(whole, [1, columns])
    return whole

def hits(out, src, k, tmp):
    pl.sub(src, src, 70.0)
    words = pl.reinterpret(out, shape=[8, 64], dtype=U32)
    counts = pl.reinterpret(tmp, shape=[8, 64], dtype=U32)
    pl.gather(words, src, k, counts, tmp, cmp_mode=4)
""",
)


@cases(TILES)
@pytest.mark.filterwarnings("ignore::pypto_mlir.KernelWarning")
def test_tiles(statement, at, expected):
    x, y, z = (CELLS.astype(np.float32) + 1000 * k for k in range(3))
    arguments = x, y, z, (511 - CELLS).astype(np.uint32), statements_of(TILES).index(statement)
    assert inputs_of(explained(ON_TILES, *arguments, of=z, at=at)) == listed(**expected)


# Products and layouts

SQUARE = np.arange(32 * 32).reshape(32, 32)
PRODUCTS = [
    ("pl.matmul(total, left, right)", (3, 20), {"a": SQUARE[3], "b": SQUARE[:, 20]}),
    (
        "pl.set_validshape(left, [32, 5]); pl.matmul(total, left, right)",
        (3, 20),
        {"a": SQUARE[3, :5], "b": SQUARE[:5, 20]},
    ),
    (
        "pl.load(turned, b, [0, 0], order=[1, 0]); pl.move(right, turned)\n"
        "pl.matmul(total, left, right)",
        (3, 20),
        {"a": SQUARE[3], "b": SQUARE[20]},
    ),
    (
        "pl.matmul(total, left, right); pl.move(left, second)\n"
        "pl.matmul_acc(total, total, left, right)",
        (19, 2),
        {"a": SQUARE[19], "b": {*SQUARE[19], *SQUARE[:, 2]}},
    ),
    # An NZ tensor has its two strips of 16 columns one after the other.
    (
        "pl.load(first, packed, [0, 0]); pl.move(left, first); pl.matmul(total, left, right)",
        (3, 20),
        {"packed": SQUARE.reshape(2, 32, 16)[:, 3].ravel(), "b": SQUARE[:, 20]},
    ),
]
ON_CUBE = in_cube(
    "a: T[[32, 32], F16], b: T[[32, 32], F16], packed: T[[32, 32], F16, pl.NZ], "
    "c: T[[32, 32], F32], case: I64",
    """
    first, second = [tile([32, 32], F16, Mat, pl.NZ, addr=2048 * k) for k in range(2)]
    turned, total = tile([32, 32], F16, Mat, pl.ZN, addr=4096), tile([32, 32], F32, Acc)
    left, right = tile([32, 32], F16, Left), tile([32, 32], F16, Right)
    pl.load(first, a, [0, 0]); pl.load(second, b, [0, 0])
    pl.move(left, first); pl.move(right, second)
    """,
    switch(statements_of(PRODUCTS)),
    "pl.store(c, total, [0, 0])",
)


@cases(PRODUCTS)
def test_products(statement, at, expected):
    c, case = np.zeros((32, 32), np.float32), statements_of(PRODUCTS).index(statement)
    found = explained(ON_CUBE, *whole_numbers(3, 32, 32), c, case, of=c, at=at)
    assert inputs_of(found) == listed(**expected)


# Threads

THREADS = [
    # Each of 64 threads has its number in `k`, and x[k] in `v`. That is k too.
    ("y[k] = v + x[63 - k]", 37, {"x": [26, 37]}),
    ("y[k] = x[v // 2]", 37, {"x": [18, 37]}),
    ("y[k] = simt.warp_shfl(v, 3)", 37, {"x": [35]}),
    ("y[k] = simt.warp_shfl_xor(v, 6)", 37, {"x": [37 ^ 6]}),
    ("y[k] = simt.warp_shfl_up(v, 2)", 37, {"x": [35]}),
    ("y[k] = simt.warp_shfl_up(v, 2)", 33, {"x": [33]}),
    ("y[k] = simt.warp_shfl_down(v, 2)", 37, {"x": [39]}),
    ("y[k] = simt.tiled_partition(simt.this_thread_block(), 8).shfl(v, 1)", 45, {"x": [41]}),
    ("y[k] = simt.warp_reduce_add(v)", 37, {"x": range(32, 64)}),
    ("if k % 4 == 1: y[k] = simt.warp_reduce_max(v)", 37, {"x": range(33, 64, 4)}),
    ("y[k] = simt.warp_ballot(v > 3)", 5, {"x": range(32)}),
    (
        "y[k] = simt.tiled_partition(simt.this_thread_block(), 8).ballot(v > 3)",
        45,
        {"x": range(40, 48)},
    ),
    ("y[k] = v\nsimt.syncthreads()\nw = y[63 - k]\nsimt.syncthreads()\ny[k] = w", 5, {"x": [58]}),
    ("simt.atomic_add(y, [k % 16], v)", 5, {"x": range(5, 64, 16), "y": [5]}),
    ("y[k + 64] = simt.atomic_add(y, [k % 8], v)", 64 + 21, {"x": [5, 13], "y": [5]}),
]
ON_THREADS = in_threads(
    "x: T[[64], U32], y: T[[128], U32], case: I64",
    block("k = simt.linear_thread_idx()\nv = x[k]", switch(statements_of(THREADS))),
    64,
)


@cases(THREADS)
@pytest.mark.filterwarnings("ignore::pypto_mlir.KernelWarning")
def test_threads(statement, at, expected):
    x, y = np.arange(64, dtype=np.uint32), np.zeros(128, np.uint32)
    found = explained(ON_THREADS, x, y, statements_of(THREADS).index(statement), of=y, at=at)
    assert inputs_of(found) == listed(**expected)


def test_of_lanes_that_store_to_one_element_only_the_winner_counts():
    run = in_threads("x: T[[32], U32], y: T[[4], U32]", "k = simt.lane_id()\ny[k // 8] = x[k]", 32)
    x, y = np.arange(32, dtype=np.uint32), np.zeros(4, np.uint32)
    assert inputs_of(explained(run, x, y, of=y, at=2)) == {"x": [y[2]]}


# The table

MADE_BY_LATER_PASSES = {
    *(vf.TallyOp, vf.TallyCountOp, vf.TallyReadOp, vf.RespaceOp, vf.CompressStoreOp, vf.ProbeOp),
}
MOVE_NO_DATA = {vf.OffsetOp, vf.MemBarOp, vf.DumpOp, simt.SegmentOp, simt.GroupSyncOp}


def test_the_rule_for_scalars_takes_no_op_on_registers_memory_or_warps():
    families = vf.RegisterOp | simt.AccessOp | simt.CollectiveOp | VariableAccess
    ops = (op for dialect in (pl.PL, vf.VF, simt.SIMT) for op in dialect.operations)
    special = [op for op in ops if has_footprint(op) or issubclass(op, families)]
    fallback = RULES[pl.ConvertOp]
    assert {op for op in special if RULES[op] is fallback} == MADE_BY_LATER_PASSES | MOVE_NO_DATA
