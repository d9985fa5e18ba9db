"""The checks shared by the ops that reduce, rearrange, gather or sort the rows of tiles."""

from abc import ABC
from collections.abc import Callable
from typing import Any, ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import traits_def

from pypto_mlir.dialects.dtypes import STORABLE, DTypes, listing
from pypto_mlir.dialects.pl.pipes import PipedOp
from pypto_mlir.dialects.pl.tiles import (
    GroupAccessOp,
    MakeTileOp,
    SetValidShapeOp,
    SlotOp,
    tile_type_of,
)
from pypto_mlir.dialects.pl.types import MemorySpace, TensorLayout, TileSpec
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidFormat, InvalidShape, InvalidTile, InvalidType

WHOLE_BYTES: DTypes = tuple(dtype for dtype in STORABLE if dtype.width >= 8)
UP_TO_32_BITS: DTypes = tuple(dtype for dtype in WHOLE_BYTES if dtype.width <= 32)


class RowwiseOp(PipedOp, ABC):
    """An op on whole rows of Vec tiles.

    It addresses each tile with its own pitch, and reads all sources before it writes. A range that
    leaves on-chip memory faults; no value or index does.
    """

    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel())

    def vec_tile(self, role: str, tile: SSAValue | None = None) -> TileSpec:
        """The type of the operand called `role`, which must be a Vec tile."""
        spec = tile_type_of(tile or getattr(self, role)).data
        if spec.target_memory is not MemorySpace.Vec:
            self.reject(
                f"needs a Vec tile for '{role}', but got a {spec.target_memory.name} tile",
                InvalidTile,
            )
        return spec

    def row_major(self, role: str, dtypes: DTypes = (), tile: SSAValue | None = None) -> TileSpec:
        """The type of a Vec operand that is used by rows, and so must be ND or a single column."""
        spec = self.vec_tile(role, tile)
        layout = spec.effective_layout
        if layout is not TensorLayout.ND and (layout, spec.shape[1]) != (TensorLayout.DN, 1):
            self.reject(f"needs an ND tile for '{role}', but got {layout.name}", InvalidFormat)
        if dtypes and spec.dtype not in dtypes:
            self.reject(
                f"does not take {spec.dtype.keyword} for '{role}'; use one of {listing(dtypes)}",
                InvalidType,
            )
        return spec

    def check_same_dtype(self, first: TileSpec, second: TileSpec) -> None:
        if first.dtype is not second.dtype:
            self.reject(
                f"needs tiles of one dtype, but got {first.dtype.keyword} and "
                f"{second.dtype.keyword}; cast one of them",
                InvalidType,
            )

    def check_same_width(self, first: TileSpec, second: TileSpec) -> None:
        if first.dtype.width != second.dtype.width:
            self.reject(
                f"needs elements of one width, but got {first.dtype.keyword} and "
                f"{second.dtype.keyword}",
                InvalidType,
            )

    def check_valid_columns(
        self, kernel: Any, role: str, fits: Callable[[int], bool], remedy: str
    ) -> None:
        """Checks the valid columns of an operand, if nothing in `kernel` can change them."""
        tile = getattr(self, role)
        type_ = tile_type_of(tile)
        columns = type_.data.initial_valid_shape[1]
        if fits(columns) or not isinstance(tile.owner, MakeTileOp | GroupAccessOp | SlotOp):
            return
        if not any(
            isinstance(op, SetValidShapeOp) and tile_type_of(op.target) == type_
            for op in kernel.walk()
        ):
            self.reject(f"got {columns} valid columns in '{role}'; {remedy}", InvalidShape)
