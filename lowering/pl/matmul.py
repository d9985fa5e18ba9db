"""Matrix products: checking their operands, and handing them to the GEMM micro-kernel."""

from typing import Any

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MemorySpace
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library import product_pipeline, widening
from pypto_mlir.lowering.library.gemm import Product, accumulate, copy_result, fill
from pypto_mlir.lowering.library.product_pipeline import Kind
from pypto_mlir.lowering.library.widening import (
    FRACTAL_BYTES,
    LINE_BYTES,
    STRIP,
    run_length,
    strips_of,
)
from pypto_mlir.lowering.pl import hf32, pitches, tiles
from pypto_mlir.lowering.pl.cube_deferral import deferral_of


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
    deferral, kind = deferral_of(cx, op), Kind.of(op)
    rows, columns, runs = strips_of(m), strips_of(n), strips_of(k, run_length(kind.left))
    result_bytes = rows * columns * (STRIP * LINE_BYTES)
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

    def finish_products() -> None:
        if deferral:
            deferral.finish_products()

    def copy_acc(acc: Val) -> None:
        finish_products()
        copy_result(cx, dst, acc, m, n)

    if "acc" in operands:
        acc = _checked(cx, MemorySpace.Acc, address["acc"], result_bytes)
        if operands["acc"] is not operands["dst"]:
            cx.if_(address["acc"].ne(address["dst"]), lambda: copy_acc(acc))
    elif "bias" in operands:
        bias = _checked(cx, MemorySpace.Bias, address["bias"], n * 4)
        finish_products()
        fill(cx, dst, bias, m, n, 0, LINE_BYTES)
    adds = cx.constant("acc" in operands or "bias" in operands, i1)
    rounds = hf32.is_enabled(cx) if kind.left is DataType.FP32 else cx.constant(0, i1)

    if deferral is None:
        buffers = widening.buffer(cx, 0), widening.buffer(cx, 1)
        widening.widen_tile(cx, 0, buffers[0], lhs, m, k, kind.left)
        widening.widen_tile(cx, 1, buffers[1], rhs, n, k, kind.right)
        cx.if_(rounds, lambda: hf32.round_operands(cx, buffers, m, k, n))
        return accumulate(cx, Product(dst, *buffers, m, k, n, adds), scales, kind.right)

    deferral.finish_products(unless=kind)
    cx.if_(rounds, lambda: product_pipeline.advance(cx, kind))  # So that it is joined to none.
    arguments = dst, address["lhs"], address["rhs"], m, k, n, adds
    product_pipeline.submit(cx, *arguments, kind=kind, widths=deferral.widths)
    cx.if_(
        rounds, lambda: hf32.round_operands(cx, product_pipeline.take_operands(cx, kind), m, k, n)
    )
