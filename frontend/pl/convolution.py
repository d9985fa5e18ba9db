"""Unfolding an image to the left operand of a convolution's product."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import Domain, pl_operation
from pypto_mlir.frontend.pl.tiles import constants
from pypto_mlir.frontend.values import (
    ConvTile,
    NamedValues,
    Number,
    Scalar,
    Tile,
    as_list,
    describe,
    from_host,
    to_host,
)

__all__ = ["Img2ColConfig", "img2col"]

_FIELDS = ("kernel", "stride", "dilation", "padding", "pad_value")


def _is_integer(value: Any) -> bool:
    return isinstance(value, Number) and scalars.dtype_of(value).is_int()


@pl_operation(Domain.ANYWHERE)
def Img2ColConfig(
    *,
    kernel: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    pad_value: int = 0,
) -> tuple[Any, ...]:
    """The window of `pl.img2col`. `kernel`, `stride` and `dilation` are constant `[h, w]` pairs.

    `padding` is `[top, bottom, left, right]`, and may be known only at run time. The padding holds
    `pad_value`.
    """
    given = {"kernel": kernel, "stride": stride, "dilation": dilation}
    window = {name: constants(pair, name) for name, pair in given.items()}
    sides = as_list(from_host(padding))
    if not isinstance(sides, tuple) or not all(map(_is_integer, sides)):
        raise InvalidType("padding must be a list of integers: [top, bottom, left, right]")
    known = [None if isinstance(side, Scalar) else to_host(side) for side in sides]
    try:
        pl.check_window("pl.Img2ColConfig", **window, padding=known)
    except Violation as violation:
        raise violation.category(str(violation)) from None
    # As a named tuple it can be passed on, and chosen at run time, with the scalars in it.
    return NamedValues.of(_FIELDS, (*window.values(), sides, pad_value))


@pl_operation()
def img2col(
    dst_tile: Tile, src_tile: Tile | ConvTile, /, *, config: Any, pos_m: Number, pos_k: Number
) -> None:
    """Unfolds an image in Mat to a Left tile, with one row for each position of the window.

    A row holds the window's elements in the order `(c1, kh, kw, c0)`, which is that of the rows of
    a filter tile. The tile's valid shape is taken from `[pos_m, pos_k]` of the whole matrix.
    """
    if not isinstance(config, NamedValues) or config.names != _FIELDS:
        raise InvalidType(
            f"pl.img2col needs a pl.Img2ColConfig for 'config', but got {describe(config)}"
        )
    *window, padding, pad_value = config
    # The verifier names a wrong dtype, which may have no scalars.
    dtype = src_tile.spec.dtype if src_tile.spec.dtype in pl.Img2ColOp.DTYPES else DataType.FP16
    emitter().op(
        pl.Img2ColOp,
        dst_tile.ssa,
        src_tile.ssa,
        scalars.index(pos_m, "pos_m"),
        scalars.index(pos_k, "pos_k"),
        scalars.materialize(pad_value, dtype),
        scalars.indices(padding, "the paddings"),
        **{name: constants(pair, name) for name, pair in zip(_FIELDS, window, strict=False)},
    )
