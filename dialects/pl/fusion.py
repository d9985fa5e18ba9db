"""Loop fusion: elementwise ops that run as one loop."""

from typing import ClassVar, Self, TypeGuard

from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import MAY_FAULT, Effects, nested_effects
from pypto_mlir.dialects.pl.arithmetic import (
    ElementwiseOp,
    TileBinaryOp,
    TileUnaryOp,
    XorOp,
)
from pypto_mlir.dialects.pl.broadcast import ExpandOp
from pypto_mlir.dialects.pl.convert import CastOp
from pypto_mlir.dialects.pl.kernel import parse_body, print_body
from pypto_mlir.dialects.pl.reduce import ReduceMaxOp, ReduceMinOp, ReduceSumOp, ReductionOp
from pypto_mlir.dialects.pl.sync import SyncOp
from pypto_mlir.dialects.pl.types import TensorLayout, TileType
from pypto_mlir.dialects.placement import Core, InKernel

_FUSIBLE = (TileBinaryOp, TileUnaryOp, XorOp, ExpandOp, CastOp)


def can_fuse(op: Operation) -> TypeGuard[ElementwiseOp]:
    """Whether `op` only sets each element of its `out`, along rows of whole bytes."""
    if not isinstance(op, _FUSIBLE):
        return False
    repeated = op.scalar if isinstance(op, ExpandOp) else None
    tiles = [v.type for v in op.operands if isinstance(v.type, TileType) and v is not repeated]
    return all(t.data.effective_layout is TensorLayout.ND and t.dtype.width >= 8 for t in tiles)


def can_end_fusion(op: Operation) -> TypeGuard[ReductionOp]:
    """Whether `op` reduces rows in a way that can take them strip by strip."""
    return isinstance(op, ReduceSumOp | ReduceMaxOp | ReduceMinOp) and op.dim.data == 0


def is_passive_sync(op: Operation) -> bool:
    """Whether `op` only orders the device's pipes, and so does nothing on the host."""
    return isinstance(op, SyncOp) and MAY_FAULT not in op.effects()


@irdl_op_definition
class FusedOp(Op):
    """A run of elementwise ops: one loop if their valid shapes agree and their tiles are apart.

    Otherwise they run in order. Locks and barriers may stand between them, so that the IR still
    says what the device would wait for. The last op may be a sum, maximum or minimum of the rows
    of an earlier one's result.

    ```mlir
    pl.fused {
      pl.sub %y, %x, %largest
      pl.exp %y, %y
    }
    ```
    """

    name = "pl.fused"

    body = region_def("single_block")

    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel(), NoTerminator())

    @property
    def members(self) -> list[Operation]:
        """The ops that compute, without the synchronisation between them."""
        return [op for op in self.body.block.ops if not is_passive_sync(op)]

    def verify_(self) -> None:
        members = self.members
        if members and can_end_fusion(last := members[-1]):
            members = members[:-1]
            if not any(can_fuse(op) and op.target is last.src for op in members):
                self.reject(f"ends with '{last.name}' of a tile that none of its ops computes")
        if self.body.block.args or not members or not all(map(can_fuse, members)):
            self.reject(
                "holds one or more plain elementwise ops on ND tiles, and else only locks and "
                "barriers"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parse_body(parser)])

    def print(self, printer: Printer) -> None:
        print_body(printer, self.body)

    def effects(self) -> Effects:
        return nested_effects(self)
