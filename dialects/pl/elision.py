"""The ops that copy elision inserts, which `pl-drop-hints` removes from the input.

A transfer marked `borrows` is a deferred copy: its tile is a copy-on-write alias of the tensor. To
recall a tile is to materialise that copy.
"""

from typing import ClassVar, Self

from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.ir import Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    opt_result_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import (
    GLOBAL_MEMORY,
    ON_CHIP_MEMORY,
    TENSOR_DESCRIPTORS,
    TILE_DESCRIPTORS,
    VARIABLES,
    Effects,
    nested_effects,
    values_written,
)
from pypto_mlir.dialects.pl.arithmetic import ElementwiseOp
from pypto_mlir.dialects.pl.fusion import FusedOp
from pypto_mlir.dialects.pl.kernel import CallOp, parse_body, print_body
from pypto_mlir.dialects.pl.memory import TransferOp
from pypto_mlir.dialects.pl.types import TileType
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.dialects.syntax import parse_value


@irdl_attr_definition
class DestinationType(ParametrizedAttribute, TypeAttribute):
    """A token for the part of a tensor that a store is about to write."""

    name = "pl.destination"


@irdl_op_definition
class RecallTilesOp(Op):
    """Materialises every copy that a transfer marked `borrows` has deferred.

    ```mlir
    pl.recall_tiles
    ```
    """

    name = "pl.recall_tiles"

    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return [*GLOBAL_MEMORY.update(), ON_CHIP_MEMORY.write()]


@irdl_op_definition
class ExpectStoreOp(TransferOp):
    """Gives the destination of a later store, for a `pl.compute_into` to write early.

    The store must follow with the same valid shape, and nothing before it may read a tensor or
    fault. With `in_tiles` it is a `pl.store_tile`.

    ```mlir
    %to = pl.expect_store %tile, %y[%row, %column] borrows : !pl.destination
    ```
    """

    name = "pl.expect_store"
    WRITES_TENSOR: ClassVar = True

    in_tiles = opt_prop_def(UnitAttr)
    result = opt_result_def(DestinationType)

    @property
    def counts_tiles(self) -> bool:
        return self.in_tiles is not None

    def verify_(self) -> None:
        super().verify_()
        if not self.borrows:
            self.reject("gives a destination only for a store that is marked 'borrows'")
        for use in self.result.uses if self.result else ():
            if not isinstance(use.operation, GuardStoreOp | ComputeIntoOp):
                self.reject(f"gives a destination, which '{use.operation.name}' cannot take")

    def effects(self) -> Effects:
        reads = [TILE_DESCRIPTORS.read(self.tile), TENSOR_DESCRIPTORS.read(self.tensor)]
        return [*reads, *map(VARIABLES.allocate, self.results)]


def _expected_store(op: Op, destination: SSAValue) -> ExpectStoreOp:
    if not isinstance(destination.owner, ExpectStoreOp):
        op.reject("needs a destination that comes straight from 'pl.expect_store'")
    return destination.owner


@irdl_op_definition
class GuardStoreOp(Op):
    """Withdraws a destination unless `condition` holds, so that the result goes to its tile.

    Stored IR may name the tile instead, after a `pl.expect_store` with no result. Both do
    nothing.

    ```mlir
    pl.guard_store %to, %is_in_range
    ```
    """

    name = "pl.guard_store"

    destination = operand_def(DestinationType | TileType)
    condition = operand_def(i1)

    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel())

    def verify_(self) -> None:
        if isinstance(self.destination.type, DestinationType):
            _expected_store(self, self.destination)

    def effects(self) -> Effects:
        return VARIABLES.update(self.destination)


@irdl_op_definition
class ComputeIntoOp(Op):
    """Destination passing: runs one op, which may write its tiles straight to their destinations.

    A store that then finds its work done does nothing.

    ```mlir
    pl.compute_into [%to] {
      pl.add %tile, %a, %b
    }
    ```
    """

    name = "pl.compute_into"

    destinations = var_operand_def(DestinationType)
    body = region_def("single_block")

    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel(), NoTerminator())

    @property
    def expected_stores(self) -> list[ExpectStoreOp]:
        return [_expected_store(self, destination) for destination in self.destinations]

    @property
    def producer(self) -> Operation:
        (op,) = self.body.block.ops
        return op

    def verify_(self) -> None:
        block = self.body.block
        if (
            block.args
            or len(block.ops) != 1
            or not isinstance(self.producer, ElementwiseOp | FusedOp | CallOp)
        ):
            self.reject("holds one elementwise op, 'pl.fused' or 'pl.call', and nothing else")
        written = values_written(self.producer, ON_CHIP_MEMORY)
        if any(store.tile not in written for store in self.expected_stores):
            self.reject("has a destination for a tile that its op does not write")

    def effects(self) -> Effects:
        yield from nested_effects(self)
        for store in self.expected_stores:
            yield VARIABLES.read(store.result)
            yield GLOBAL_MEMORY.write(store.tensor)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        destinations = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_value(parser)
        )
        return cls.create(operands=destinations, regions=[parse_body(parser)])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        with printer.in_square_brackets():
            printer.print_list(self.destinations, printer.print_ssa_value)
        print_body(printer, self.body)


def destination_of(producer: Operation, tile: SSAValue) -> SSAValue | None:
    """The destination that the `pl.compute_into` around an op gives for one of its tiles."""
    parent = producer.parent_op()
    expected_stores = parent.expected_stores if isinstance(parent, ComputeIntoOp) else []
    return next((op.result for op in expected_stores if op.tile is tile), None)
