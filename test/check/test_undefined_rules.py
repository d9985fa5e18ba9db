"""Which elements of a result count as undefined.

The model is the op itself: an element depends on the never-written bytes if it changes when they
are filled in different ways. Checked mode may call no other element undefined.
"""

import textwrap

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.dialects import pl as pl_ops
from pypto_mlir.dialects import vf as vf_ops
from pypto_mlir.dialects.pl.footprints import has_footprint
from pypto_mlir.lowering.checks.undefined.pl_ops import TILE_RULES
from pypto_mlir.lowering.checks.undefined.vf_compute import SPREADING
from pypto_mlir.lowering.checks.undefined.vf_memory import ACCESSES
from support.checked_cases import findings_of
from support.kernels import NAMES, load, switch

_KERNEL = """
@pl.vector_function
def in_registers(a, b, out, scratch, case):
    everything, some = vf.create_mask(dtype=U8), vf.create_mask(pl.MaskPattern.M3)
    x, y, tail = vf.load_align(a), vf.load_align(b), vf.update_mask(50)
    ix, iy = vf.bit_cast(x, dtype=U32), vf.bit_cast(y, dtype=U32)
    unsure, ones, zeros = vf.gt(x, y, everything), vf.full(1.0), vf.full(0.0)
    backwards = vf.bit_cast(vf.arange(0, pl.DT_INT32, pl.IndexOrder.DECREASE_ORDER), dtype=U32)
{registers}

@pl.jit(sanitizer=True)
def main(data: Rows, result: Rows, case: pl.DT_INT64, whole: pl.DT_BOOL, probe: pl.DT_INT64):
    a, b = tile([4, 64], F32), tile([4, 64], F32, addr=1024)
    out, scratch = tile([4, 64], F32, addr=2048), tile([4, 64], F32, addr=3072)
    ia, ib, iout = tile([4, 64], I32), tile([4, 64], I32, addr=1024), tile([4, 64], I32, addr=2048)
    pl.set_validshape(a, [4, 64] if whole else [3, 37])
    pl.load(a, data, [0, 0])
    pl.set_validshape(a, [4, 64])
    pl.load(b, data, [4, 0])
    pl.expands(out, 0.0)
    pl.system.bar_all()
    in_registers(a, b, out, scratch, case)
{tiles}
    pl.system.bar_all()
    if whole:
        pl.store(result, out, [0, 0])
    else:
        result[0, 0] = out[probe // 64, probe % 64]
"""


def _result(expression):
    return f"r = {expression}\nvf.store_align(out, r, everything)"


def _lanes_of(mask):
    return f"m = {mask}\n{_result('vf.select(ones, zeros, m)')}"


def _pair(call, then="vf.store_align(out, p, everything)\nvf.store_align(out + 64, q, everything)"):
    return f"p, q = {call}\n{then}"


_MASKS = "\n".join(
    f"vf.store_align(out + {at}, vf.select(ones, zeros, {mask}), everything)"
    for at, mask in ((0, "p"), (64, "q"))
)
_HALVES = "vf.bit_cast(x, dtype=pl.DT_FP16)"
_BARRIER = "vf.mem_bar(mode=pl.MemBarMode.VV_ALL)"

REGISTERS = {
    "masked add": _result("vf.add(x, y, some)"),
    "two sources": _result("vf.add(x, vf.gather(x, backwards), everything)"),
    "select": _result("vf.select(y, x, tail)"),
    "compare": _lanes_of("unsure"),
    "mask and": _lanes_of("vf.and_(unsure, tail, everything)"),
    "mask or": _lanes_of("vf.or_(unsure, tail, everything)"),
    "mask interleave": _pair("vf.interleave(unsure, tail)", _MASKS),
    "mask pack": _lanes_of("vf.unpack(vf.pack(unsure))"),
    "and with zero": _result("vf.and_(ix, vf.full(0xFFFFFFFF, tail, dtype=U32), everything)"),
    "times zero": _result("vf.mul(ix, vf.full(3, some, dtype=U32), everything)"),
    "xor with itself": _result("vf.xor(ix, ix, everything)"),
    "shift": _result("vf.shift_right(ix, 4, tail)"),
    "wide product": _pair("vf.mull(ix, iy, tail)"),
    "narrow": _result("vf.astype(x, tail, dtype=pl.DT_FP16, layout=pl.CastLayout.ONE)"),
    "widen": _result(f"vf.astype({_HALVES}, everything, dtype=F32, layout=pl.CastLayout.ONE)"),
    "broadcast": _result("vf.full(x, tail, pos=pl.DuplicatePos.HIGHEST)"),
    "de-interleave": _pair("vf.de_interleave(y, x)"),
    "pack": _result("vf.pack(ix, dtype=pl.DT_UINT16, part=pl.PackPart.UPPER)"),
    "unpack": _result(
        "vf.unpack(vf.bit_cast(x, dtype=pl.DT_UINT16), dtype=U32, part=pl.PackPart.UPPER)"
    ),
    "squeeze": _result("vf.squeeze(x, some)"),
    "unsqueeze": _result("vf.unsqueeze(unsure, dtype=U32)"),
    "reduce blocks": _result("vf.reduce_sum(x, tail, datablock=True)"),
    "reduce pairs": _result("vf.pair_reduce_sum(x, tail)"),
    "load pair": _pair("vf.load_align(a, dist=pl.LoadDist.DINTLV_B32)"),
    "load past the end": _result("vf.load(a + 131)"),
    "load blocks": _result("vf.load_align(a, everything, data_copy_mode=BLOCKS, block_stride=3)"),
    "store blocks": "vf.store_align(out, x, some, data_copy_mode=BLOCKS, block_stride=2)",
    "store under a mask": "vf.store_align(out, y, unsure)",
    "store packed": "vf.store_align(out, ix, tail, dist=pl.StoreDist.PACK_B32)",
    "store unaligned": "vf.store(out + 3, x, 45)",
    "gather": _result("vf.gather(a, backwards, tail)"),
    "scatter": "vf.scatter(out, x, backwards, some)",
    "squeeze and store": """
        vf.clear_spr()
        stream = vf.unalign_reg_for_store()
        vf.squeeze_store_unalign(out, vf.squeeze(y, some), stream)
        vf.squeeze_store_unalign(out, vf.squeeze(x, tail), stream)
        vf.squeeze_store_unalign_post(out, stream)
    """,
    "mask through memory": "flags = vf.gt(vf.bit_cast(x, dtype=U8), 128, everything)\n"
    "vf.store_align(scratch, flags)\n"
    f"{_BARRIER}\nm = vf.create_mask()\n" + _lanes_of("vf.load_align(scratch)"),
}
_BITS = "bits = tile([4, 32], U8, addr=4096)\n"
_NUMBERS = """numbers = tile([4, 64], I32, addr=4096)
pl.expands(numbers, 1)
pl.fill_index(tile([1, 64], I32, addr=4096), 20)
"""
TILES = {
    "add": "pl.add(out, a, b)",
    "expand": "pl.expand_mul(out, b, tile([1, 64], F32), dim=1)",
    "cast": "pl.cast(tile([4, 128], pl.DT_FP16, addr=2048)[:, :64], a)",
    "compare and select": f"{_BITS}pl.gt(bits, a, b)\npl.select(out, bits, b, 0.0, scratch)",
    "select away": f"{_BITS}pl.gt(bits, b, 1.5)\npl.select(out, bits, a, b, scratch)",
    "times a mask": "pl.expands(ib, 0)\npl.expands(ib[:2, :], 1)\npl.mul(iout, ia, ib)",
    "clear by xor": "pl.xor(iout, ia, ia, ib)",
    "partial": "pl.partadd(out, a[:2, :50], b)",
    "fill pad": "pl.fillpad(pl.make_tile(PADDED, addr=2048), a[:, :40])",
    "transpose": "pl.transpose(tile([32, 8], F32, addr=2048), tile([8, 32], F32))",
    "move": "pl.move(out[:2, :], a[2:, :])",
    "reduce columns": "pl.sum(out[:1, :], a[:3, :], scratch, dim=1)",
    "reduce rows": "pl.sum(out, a[:, :32], scratch, dim=0)",
    "gather tile": f"{_NUMBERS}pl.gather(out, a, numbers, scratch)",
    "scatter tile": f"{_NUMBERS}pl.scatter(out, a, numbers[:1, :])",
    "gather pattern": "pl.gathermask(out, a, pattern_mode=2)",
}
CASES = [*REGISTERS, *TILES]
INEXACT = {"compare and select", "mask through memory"}
"""A byte of mask bits counts as undefined only if all of its lanes do."""


@pytest.fixture(scope="module")
def kernel():
    return load(
        _KERNEL.format(
            registers=textwrap.indent(switch(REGISTERS.values()), "    "),
            tiles=textwrap.indent(switch(TILES.values(), len(REGISTERS)), "    "),
        ),
        Rows=pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
        PADDED=pl.TileType([4, 64], pl.DT_FP32, pad=pl.TilePad.zero),
        BLOCKS=pl.DataCopyMode.DATA_BLOCK_COPY,
        **NAMES,
    ).main


@pytest.mark.parametrize("case", CASES)
def test_just_the_elements_that_depend_on_garbage_are_undefined(kernel, case):
    rng, number = np.random.default_rng(0), CASES.index(case)
    data, result = rng.uniform(1, 2, (8, 64)).astype(np.float32), np.zeros((4, 64), np.float32)
    is_garbage = np.zeros(data.shape, bool)
    is_garbage[3], is_garbage[:3, 37:] = True, True
    outcomes = []
    for _ in range(24):
        data[is_garbage] = rng.uniform(-1, 4, is_garbage.sum())
        assert findings_of(kernel, data, result, number, True, 0) == []
        outcomes.append(result.view(np.uint32).flatten())
    varies = set(np.flatnonzero(np.ptp(outcomes, axis=0)).tolist())

    def is_reported(probe):
        findings = findings_of(kernel, data, result, number, False, probe)
        return any(finding.kind == "undefined" for finding in findings)

    reported = set(filter(is_reported, range(result.size)))
    if case in INEXACT:
        assert reported <= varies
        assert len(reported) > len(varies) * 3 // 4
    else:
        assert reported == varies


def is_followed(op):
    """Whether `check-undefined` gives ops of a class a `check.follow`."""
    is_access = issubclass(op, vf_ops.AddressingOp) and op is not vf_ops.OffsetOp
    return is_access or op is vf_ops.TallyCountOp or has_footprint(op)


def test_every_op_on_memory_has_a_rule():
    for op in vf_ops.VF.operations:
        if is_followed(op) and op is not vf_ops.CompressStoreOp:  # `pl-drop-hints` splits it.
            assert ACCESSES.find(op), op.name
    followed_apart = (pl_ops.ElementOp, pl_ops.InitOutputOp)
    leave_tiles_alone = (pl_ops.CallOp, pl_ops.DumpDataOp, pl_ops.ExpectStoreOp)
    for op in pl_ops.PL.operations:
        if issubclass(op, pl_ops.PipedOp) and not issubclass(op, leave_tiles_alone):
            assert is_followed(op), op.name
            assert TILE_RULES.find(op) or issubclass(op, followed_apart), op.name


def test_every_op_on_registers_has_a_rule():
    plain = (vf_ops.LanewiseOp, vf_ops.BitCastOp, vf_ops.ArangeOp, vf_ops.TallyReadOp)
    legalised = (vf_ops.MaskLogicOp, vf_ops.MaskCastOp, vf_ops.HistogramsOp)
    take_no_data = (vf_ops.MaskSourceOp, vf_ops.OffsetOp, vf_ops.TallyOp, vf_ops.GetMaskSprOp)
    for op in vf_ops.VF.operations:
        if op.get_irdl_definition().results and not issubclass(
            op, plain + legalised + take_no_data
        ):
            assert is_followed(op) or SPREADING.find(op), op.name
