"""Matrix products: checking their operands, and handing them to the GEMM micro-kernel."""

from typing import Any

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MemorySpace
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.gemm import (
    FRACTAL_BYTES,
    ROW_BYTES,
    STRIP,
    accumulate,
    copy_result,
    fill,
    run_length,
    strips_of,
    widen_left,
    widen_right,
)
from pypto_mlir.lowering.pl import hf32, pitches, tiles


def _checked(cx: FunctionContext, space: MemorySpace, address: Val, size: Val) -> Val:
    capacity = pl.SPACES[space].capacity
    cx.require(
        (address >= 0) & (address + size <= capacity),
        f"this product needs {{0}} bytes from address {{1}} of {space.name}, which has {capacity}",
        size,
        address,
    )
    return cx.core.at(address + abi.CUBE_OFFSETS[space])


@rules.on(pl.ProductOp)
def _product(cx: FunctionContext, op: pl.ProductOp, *_operands: Any) -> None:
    operands = op.tiles
    address = {role: cx.lowered[tile].address for role, tile in operands.items()}
    (m, k), (_, n) = (tiles.valid_shape(cx, operands[role]) for role in ("lhs", "rhs"))
    for name, extent in (("m", m), ("k", k), ("n", n)):
        limit = pl.MAX_PRODUCT_EXTENT
        message = f"{op.name} has {name} = {{0}}, but the valid extents must be in [1, {limit}]"
        cx.require((extent - 1).compare("ult", limit), message, extent)
    left, right = (pl.tile_type_of(operands[role]).dtype for role in ("lhs", "rhs"))
    rows, columns, runs = strips_of(m), strips_of(n), strips_of(k, run_length(left))
    result_bytes = rows * columns * (STRIP * ROW_BYTES)
    lhs = _checked(cx, MemorySpace.Left, address["lhs"], rows * runs * FRACTAL_BYTES)
    rhs = _checked(cx, MemorySpace.Right, address["rhs"], columns * runs * FRACTAL_BYTES)
    dst = _checked(cx, MemorySpace.Acc, address["dst"], result_bytes)
    pitches.note_product(cx, address["dst"], result_bytes, rows)

    scales: list[Val] = []
    if isinstance(op, pl.ScaledProductOp):
        cx.require(
            (k & (2 * pl.MX_GROUP - 1)).eq(0),
            f"{op.name} has k = {{0}}, but the valid k of an MX product must be a multiple of 64; "
            "round it up, and pad both operands with zeros",
            k,
        )
        pairs = strips_of(k, 2 * pl.MX_GROUP)
        for side, space, count in (
            ("lhs", MemorySpace.ScaleLeft, rows),
            ("rhs", MemorySpace.ScaleRight, columns),
        ):
            start = address[side] >> pl.SCALE_ADDRESS_SHIFT
            scales.append(_checked(cx, space, start, count * pairs * pl.BLOCK_BYTES))

    if "acc" in operands:
        acc = _checked(cx, MemorySpace.Acc, address["acc"], result_bytes)
        if operands["acc"] is not operands["dst"]:
            cx.if_(address["acc"].ne(address["dst"]), lambda: copy_result(cx, dst, acc, m, n))
    elif "bias" in operands:
        fill(cx, dst, _checked(cx, MemorySpace.Bias, address["bias"], n * 4), m, n, 0, ROW_BYTES)
    widen_left(cx, lhs, rows * runs * FRACTAL_BYTES, dtype=left)
    widen_right(cx, rhs, columns, runs, dtype=right)
    if left is DataType.FP32:
        hf32.round_if_enabled(cx, rows * runs * FRACTAL_BYTES, columns * runs * FRACTAL_BYTES)
    accumulate(
        cx,
        dst,
        m,
        k,
        n,
        cx.constant("acc" in operands or "bias" in operands, i1),
        *scales,
        run=run_length(left),
        is_integer=left.is_int(),
        is_scaled=bool(scales),
    )
