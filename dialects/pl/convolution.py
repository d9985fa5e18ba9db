"""Convolution as a product: loading an image and filters, and unfolding the image to a matrix."""

from collections.abc import Sequence
from typing import Any, ClassVar, cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, i64
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)

from pypto_mlir.dialects.base import Violation, constant_int
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.pl.memory import check_non_negative
from pypto_mlir.dialects.pl.pipes import PipedOp, PipeType
from pypto_mlir.dialects.pl.tiles import SetValidShapeOp, tile_type_of
from pypto_mlir.dialects.pl.tuning import L2HintAttr, check_l2_hint
from pypto_mlir.dialects.pl.types import (
    CONV_DTYPES,
    PLANAR_LAYOUTS,
    MemorySpace,
    TensorLayout,
    TensorType,
    TileSpec,
    TileType,
)
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidFormat, InvalidShape, InvalidTile, InvalidType, OutOfRange

MAX_PADDING = 255
_SOURCES = {
    TensorLayout.NC1HWC0: TensorLayout.NCHW,
    TensorLayout.FRACTAL_Z: TensorLayout.NCHW,
    TensorLayout.NDC1HWC0: TensorLayout.NCDHW,
    TensorLayout.FRACTAL_Z_3D: TensorLayout.NCDHW,
}
"""The layout of the tensors that each kind of tile is loaded from."""


@irdl_op_definition
class LoadConvOp(PipedOp):
    """Fills the valid shape of a convolution's tile from a tensor, starting at element `offsets`.

    The tensor's axes are `[N, C, H, W]`, or `[N, C, D, H, W]` for NDC1HWC0 and FRACTAL_Z_3D. Each
    run of 32 bytes takes `C0` consecutive channels.

    Filters become the ZN matrix whose element `(((c1*Kh + kh)*Kw + kw)*C0 + c0, n)` is filter `n`
    at channel `c1*C0 + c0`, row `kh` and column `kw`, all at one depth. `Kh` and `Kw` are the
    tensor's last two extents.

    Channels and filters past the tensor's end are zero. So are those past a valid extent that ends
    inside the last run of channels, or the last 16 filters. Nothing else is clipped: beyond the
    buffer, elements read as zero and warn.

    ```mlir
    pl.load_conv %image, %x[%n, %channel, %row, %column]
    ```
    """

    name = "pl.load_conv"
    SOURCE_NAME: ClassVar = "pl.load"
    DTYPES: ClassVar = CONV_DTYPES
    CORE: ClassVar = Core.CUBE
    CONV_OPERAND: ClassVar = "tile"

    tile = operand_def(TileType)
    tensor = operand_def(TensorType)
    offsets = var_operand_def(i64)
    l2_cache_mode = opt_prop_def(L2HintAttr)

    traits = traits_def(InKernel())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.MTE2

    @property
    def tensor_type(self) -> TensorType:
        return cast(TensorType, self.tensor.type)

    def verify_(self) -> None:
        tile, tensor = tile_type_of(self.tile).data, self.tensor_type.data
        if (layout := tile.effective_layout) not in _SOURCES:
            self.reject(f"fills an image or filters, not a tile of layout {layout.name}")
        if self.l2_cache_mode:
            check_l2_hint(self, self.l2_cache_mode.data, tile.target_memory, is_store=False)
        source = _SOURCES[layout]
        rank, is_unmarked = PLANAR_LAYOUTS[source], tensor.layout is TensorLayout.ND
        if tensor.layout is not source and not (is_unmarked and len(tensor.shape) == rank):
            self.reject(
                f"into a tile of layout {layout.name} needs an {source.name} tensor, or an ND one "
                f"of rank {rank}, not {self.tensor_type}",
                InvalidShape if is_unmarked else InvalidFormat,
            )
        if tile.dtype is not tensor.dtype:
            self.reject(
                f"has a dtype mismatch: the tile holds {tile.dtype.keyword} and the tensor "
                f"{tensor.dtype.keyword}",
                InvalidType,
            )
        if len(self.offsets) != rank:
            self.reject(
                f"has {len(self.offsets)} offsets for a tensor of rank {rank}; give one per axis",
                InvalidShape,
            )
        check_non_negative(self, self.offsets)


def check_window(subject: str, **settings: Sequence[int | None]) -> None:
    """Checks the `kernel`, `stride`, `dilation` and `padding` of an img2col. None is any value."""
    for name, values in settings.items():
        sides = ("top", "bottom", "left", "right") if name == "padding" else ("h", "w")
        lowest, highest = {"kernel": (1, 255), "padding": (0, MAX_PADDING)}.get(name, (1, 63))
        if len(values) != len(sides):
            raise Violation(
                f"{subject} takes [{', '.join(sides)}] for its {name}, not {len(values)} values",
                InvalidShape,
            )
        for value in values:
            if value is not None and not lowest <= value <= highest:
                raise Violation(
                    f"{subject} has {value} in its {name}, which is out of range "
                    f"[{lowest}, {highest}]",
                    OutOfRange,
                )


@irdl_op_definition
class Img2ColOp(PipedOp):
    """Unfolds one image in Mat to a matrix with a row for each position of the filter's window.

    It fills the valid shape of the Left tile `dst` from row `pos_m` and column `pos_k` of that
    matrix. Row `ho*Wo + wo` and column `((c1*Kh + kh)*Kw + kw)*C0 + c0` hold channel `c1*C0 + c0`
    of the pixel `(ho*sh + kh*dh - top, wo*sw + kw*dw - left)`, or `pad_value` if the image's valid
    shape has no such element. `Wo` is the number of windows that fit in a padded row. Rows past
    the last window continue the formula, though the device leaves junk there.

    It faults on a negative position, on padding outside 0 to 255, on a window larger than the
    padded image, and unless the image's valid `N` and `D` are 1.

    ```mlir
    pl.img2col %left, %image, %pos_m, %pos_k, %zero[%top, %bottom, %c1, %c1]
        kernel([3, 3]) stride([1, 1]) dilation([1, 1])
    ```
    """

    name = "pl.img2col"
    DTYPES: ClassVar = (DataType.FP16, DataType.BF16)
    CORE: ClassVar = Core.CUBE
    CONV_OPERAND: ClassVar = "src"

    dst = operand_def(TileType)
    src = operand_def(TileType)
    pos_m = operand_def(i64)
    pos_k = operand_def(i64)
    pad_value = operand_def()
    padding = var_operand_def(i64)
    kernel = prop_def(ArrayAttr[IntAttr])
    stride = prop_def(ArrayAttr[IntAttr])
    dilation = prop_def(ArrayAttr[IntAttr])

    traits = traits_def(InKernel())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.MTE1

    @property
    def window(self) -> dict[str, list[int]]:
        """The `[h, w]` of `kernel`, `stride` and `dilation`."""
        pairs = {"kernel": self.kernel, "stride": self.stride, "dilation": self.dilation}
        return {name: [item.data for item in pair] for name, pair in pairs.items()}

    def verify_(self) -> None:
        dst, src = tile_type_of(self.dst).data, tile_type_of(self.src).data
        self._check_tiles(dst, src)
        self.check_type("pad_value", self.pad_value, SCALAR_TYPES[src.dtype])
        padding = list(map(constant_int, self.padding))
        check_window(f"'{self.name}'", **self.window, padding=padding)
        for role in ("pos_m", "pos_k"):
            if (position := constant_int(getattr(self, role)) or 0) < 0:
                self.reject(f"has {role} {position}, but it must be non-negative", OutOfRange)

    def _check_tiles(self, dst: TileSpec, src: TileSpec) -> None:
        if src.layout not in (TensorLayout.NC1HWC0, TensorLayout.NDC1HWC0):
            self.reject(
                f"reads an image of layout NC1HWC0 or NDC1HWC0, not {src.effective_layout.name}",
                InvalidFormat,
            )
        if (dst.target_memory, dst.effective_layout) != (MemorySpace.Left, TensorLayout.NZ):
            self.reject(f"writes an NZ tile in Left, not {self.dst.type}", InvalidTile)
        self.check_dtype(src.dtype)
        if dst.dtype is not src.dtype:
            self.reject(
                f"has a dtype mismatch: dst holds {dst.dtype.keyword} and src {src.dtype.keyword}",
                InvalidType,
            )

    def verify_in_kernel(self, kernel: Any) -> None:
        image = tile_type_of(self.src)
        if max(image.shape[:-4]) > 1 and not any(
            isinstance(op, SetValidShapeOp) and tile_type_of(op.target) == image
            for op in kernel.walk()
        ):
            self.reject(
                f"takes one image at one depth, not a tile of {list(image.shape)}; make N and D 1",
                InvalidShape,
            )
