"""The pipes of a core, on which the device runs its ops concurrently."""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar

from xdsl.irdl import irdl_attr_definition

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import Effects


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


class PipedOp(Op, ABC):
    """An op that touches the data of tiles, and so runs on a pipe."""

    FOLLOWS_DEFERRED_COPIES: ClassVar[bool] = False
    """Whether its lowering looks up deferred copies. If not, they are all materialised first."""

    @property
    def runs_on(self) -> PipeType:
        return PipeType.V

    def effects(self) -> Effects | None:
        # The table names every op, so it can be imported only once they are all defined.
        from pypto_mlir.dialects.pl.footprints import footprint_effects

        return footprint_effects(self)
