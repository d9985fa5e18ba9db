"""The tiles that a vector function reads and writes, if no address of it depends on data."""

from xdsl.ir import BlockArgument, Operation

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.effects import (
    CONTROL,
    ON_CHIP_MEMORY,
    OUTPUT,
    REPORTS,
    SYNCHRONIZATION,
    touched_state,
)
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow

MAX_TILES = 12
MAX_SCALARS = 16


def accessed_tiles(function: pl.VectorFunctionOp) -> dict[vf.ContiguousOp, BlockArgument] | None:
    """The parameter that each load and store goes through.

    None if an address may depend on data, or an access may go through either of two tiles. So it is
    for a function that prints, whose text would be lost if an inspector found a fault first.
    """
    parameters, ops = function.body.block.args, ops_in(function.body)
    scalars = [parameter for parameter in parameters if scalar_dtype(parameter.type)]
    tiles = [parameter for parameter in parameters if isinstance(parameter.type, pl.TileType)]
    if len(scalars) + len(tiles) < len(parameters) or not all(map(_is_data_independent, ops)):
        return None
    flow, tile_of = ValueFlow(ops), dict[vf.ContiguousOp, BlockArgument]()
    for op in ops:
        if isinstance(op, vf.OffsetOp):
            flow.connect([op.base], [op.result])
    for op in ops:
        if isinstance(op, vf.ContiguousOp):
            origin, *others = flow.origins(op.operands[0])
            if others or not isinstance(origin, BlockArgument) or origin not in tiles:
                return None
            tile_of[op] = origin
    is_small = len(set(tile_of.values())) <= MAX_TILES and len(scalars) <= MAX_SCALARS
    return tile_of if is_small else None


def _is_data_independent(op: Operation) -> bool:
    """Whether the bytes that `op` touches, and the scalars that it gives, follow from scalars."""
    if op.regions:
        return op.dialect_name() == "scf"
    if OUTPUT in touched_state(op):
        return False
    if not isinstance(op, vf.RegisterOp | check.PortableOp):
        return touched_state(op) <= {REPORTS, CONTROL, SYNCHRONIZATION}
    if any(scalar_dtype(result.type) for result in op.results):
        return False
    return isinstance(op, vf.ContiguousOp) or ON_CHIP_MEMORY not in touched_state(op)
