"""The pipes of a core, on which the device runs its ops concurrently."""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.traits import OpTrait

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import Effects
from pypto_mlir.dialects.pl.types import TileGroupType, TileType
from pypto_mlir.errors import InvalidTile


class PipeType(Enum):
    S = auto()
    V = auto()
    M = auto()
    MTE1 = auto()
    MTE2 = auto()
    MTE3 = auto()
    FIX = auto()
    ALL = auto()


@irdl_attr_definition
class PipeAttr(KeywordAttr[PipeType]):
    name = "pl.pipe"


class OnTwoAxes(OpTrait):
    """The op's tiles have rows and columns, but for an operand that it names `CONV_OPERAND`."""

    def verify(self, op: Operation) -> None:
        exempt: SSAValue | None = getattr(op, getattr(op, "CONV_OPERAND", ""), None)
        for value in (*op.operands, *op.results):
            tile = value.type.tile if isinstance(value.type, TileGroupType) else value.type
            if isinstance(tile, TileType) and tile.data.is_conv and value is not exempt:
                assert isinstance(op, Op)
                op.reject(
                    f"needs a tile of two axes, not one of layout {tile.data.effective_layout.name}"
                    "; an image goes to pl.img2col, and filters to pl.move",
                    InvalidTile,
                )


class PipedOp(Op, ABC):
    """An op that touches the data of tiles, and so runs on a pipe."""

    FOLLOWS_DEFERRED_COPIES: ClassVar[bool] = False
    """Whether its lowering looks up deferred copies. If not, they are all materialised first."""

    traits = traits_def(OnTwoAxes())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.V

    def effects(self) -> Effects | None:
        # The table names every op, so it can be imported only once they are all defined.
        from pypto_mlir.dialects.pl.footprints import footprint_effects

        return footprint_effects(self)
