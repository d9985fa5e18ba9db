"""The place of a thread in its warp, its block and the grid."""

from abc import ABC
from enum import Enum, auto

from xdsl.dialects.builtin import IntAttr, IntegerType, i32
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import SIGNED
from pypto_mlir.dialects.simt.base import ThreadOp


class Axis(Enum):
    X = 0
    Y = 1
    Z = 2


@irdl_attr_definition
class AxisAttr(KeywordAttr[Axis]):
    name = "simt.axis"


class PositionOp(ThreadOp, ABC):
    """An `i32` that tells a thread where it stands."""

    result = result_def()

    traits = traits_def(Pure())

    def verify_(self) -> None:
        self.check_element("result", self.result, i32)


class CoordinateOp(PositionOp, ABC):
    """A coordinate or a size along one axis. Linear indices count with x fastest."""

    axis = prop_def(AxisAttr)


@irdl_op_definition
class ThreadIdxOp(CoordinateOp):
    """The thread's coordinate in its block.

    ```mlir
    %x = simt.thread_idx axis(x) : i32
    ```
    """

    name = "simt.thread_idx"


@irdl_op_definition
class BlockDimOp(CoordinateOp):
    """The block's size, in threads."""

    name = "simt.block_dim"


@irdl_op_definition
class BlockIdxOp(CoordinateOp):
    """The block's coordinate in the grid. Without a grid, x is `pl.get_block_idx`."""

    name = "simt.block_idx"


@irdl_op_definition
class GridDimOp(CoordinateOp):
    """The grid's size, in blocks. Without a grid, x is the number of vector cores started."""

    name = "simt.grid_dim"


@irdl_op_definition
class LinearThreadIdxOp(PositionOp):
    """The thread's linear index in its block."""

    name = "simt.linear_thread_idx"


@irdl_op_definition
class WarpIdxOp(PositionOp):
    """The number of the thread's warp: its linear index divided by 32."""

    name = "simt.warp_idx"


@irdl_op_definition
class LaneIdOp(PositionOp):
    """The thread's lane in its warp: its linear index modulo 32."""

    name = "simt.lane_id"


class Relation(Enum):
    EQ = auto()
    LT = auto()
    LE = auto()
    GT = auto()
    GE = auto()


@irdl_attr_definition
class RelationAttr(KeywordAttr[Relation]):
    name = "simt.relation"


@irdl_op_definition
class LaneMaskOp(PositionOp):
    """A bit for each lane, active or not, that stands in this relation to the thread's own.

    ```mlir
    %below = simt.lane_mask relation(lt) : i32
    ```
    """

    name = "simt.lane_mask"

    relation = prop_def(RelationAttr)


@irdl_op_definition
class RampOp(ThreadOp):
    """`base + stride * lane`, wrapping: an integer that is affine in the lane.

    `simt-find-ramps` makes these, so that only the base is computed, and so that the conversion
    knows which accesses are consecutive.

    ```mlir
    %index = simt.ramp %first stride(1) : i64
    ```
    """

    name = "simt.ramp"

    base = operand_def(IntegerType)
    stride = prop_def(IntAttr)
    result = result_def()

    traits = traits_def(Pure())

    def verify_(self) -> None:
        self.check_dtype(self.dtype_of(self.base), SIGNED)
        self.check_element("result", self.result, self.base.type)
