"""Changing the dtype of a tile."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import QuantMode, RoundMode
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.arithmetic import emit_elementwise
from pypto_mlir.frontend.values import Tile
from pypto_mlir.releases import forms

__all__ = ["QuantMode", "RoundMode", "cast", "dequant", "quant"]


@pl_operation()
def cast(out: Tile, src: Tile, *, mode: RoundMode | None = None) -> None:
    """Converts `src` to the dtype of `out`. By default, ties round away from zero.

    FP8 targets always round to nearest even.
    """
    is_even = out.dtype in pl.EVEN_ONLY_TARGETS
    emit_elementwise(pl.CastOp, out, src, mode=RoundMode.CAST_RINT if is_even else mode)
    if is_even and mode not in (None, RoundMode.CAST_RINT, RoundMode.CAST_NONE):
        portability.check(forms.FP8_ROUNDING)


@pl_operation()
def quant(
    out: Tile,
    src: Tile,
    scale: Tile,
    *,
    mode: QuantMode = QuantMode.SYM,
    offset: Tile | None = None,
) -> None:
    """Quantises the valid region of FP32 `src`, with one `scale` and `offset` per row.

    SYM gives INT8 `rint(src * scale)`; ASYM gives UINT8 `rint(src * scale + offset)`. Both
    saturate.
    """
    emit_elementwise(pl.QuantOp, out, src, scale, offset=offset and offset.ssa, mode=mode)


@pl_operation()
def dequant(out: Tile, src: Tile, scale: Tile, offset: Tile) -> None:
    """FP32 `out = (src - offset) * scale`, with one `scale` and `offset` per row."""
    emit_elementwise(pl.DequantOp, out, src, scale, offset)
