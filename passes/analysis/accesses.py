"""Which tiles a vector function reads and writes, where its scalar arguments alone decide where."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.passes.analysis.flow import channels

MAX_TILES = 12
MAX_SCALARS = 16

_READS = (vf.LoadAlignOp, vf.LoadPairOp, vf.LoadMaskOp, vf.LoadUnalignOp)
_WRITES = (vf.StoreAlignOp, vf.StorePairOp, vf.StoreMaskOp, vf.StoreUnalignOp)
_SCALAR_LOGIC = (
    scf.ForOp,
    scf.WhileOp,
    scf.ConditionOp,
    scf.IfOp,
    scf.YieldOp,
    pl.ZeroOp,
    pl.ScalarOp,
    pl.CheckRangeOp,
    pl.CheckIndexOp,
    pl.PollOp,
    pl.LookupOp,
    vf.OffsetOp,
)


class Accesses(NamedTuple):
    tiles: list[Any]
    """The parameters that are read or written."""
    written: set[BlockArgument]
    tile_of: dict[Operation, BlockArgument]
    """For each load and store."""


def accesses_of(function: pl.VectorFunctionOp, same_as: Sequence[int] = ()) -> Accesses | None:
    """None if an address may depend on data, or an access may go through either of two tiles.

    `same_as` gives, for each parameter, the first that a call passes the same value for.
    """
    parameters, ops = function.body.block.args, list(function.body.walk())
    scalars = [parameter for parameter in parameters if scalar_dtype(parameter.type)]
    tiles = [parameter for parameter in parameters if isinstance(parameter.type, pl.TileType)]
    if len(scalars) + len(tiles) < len(parameters) or not all(map(_is_foreseeable, ops)):
        return None
    sources = {r: channel.sent for op in ops for channel in channels(op) for r in channel.receivers}
    tile_of: dict[Operation, BlockArgument] = {}
    for op in ops:
        if isinstance(op, _READS + _WRITES):
            roots = _roots(op.operands[0], sources)
            if len(roots) != 1 or (root := roots.pop()) not in tiles:
                return None
            assert isinstance(root, BlockArgument)
            tile_of[op] = parameters[same_as[root.index]] if same_as else root
    used = [tile for tile in tiles if tile in tile_of.values()]
    if len(used) > MAX_TILES or len(scalars) > MAX_SCALARS:
        return None
    return Accesses(used, {t for op, t in tile_of.items() if isinstance(op, _WRITES)}, tile_of)


def _is_foreseeable(op: Operation) -> bool:
    if isinstance(op, _READS + _WRITES + _SCALAR_LOGIC) or op.name.startswith("arith."):
        return True
    gives_scalar = any(scalar_dtype(result.type) for result in op.results)
    return isinstance(op, vf.RegisterOp) and not (isinstance(op, vf.AddressingOp) or gives_scalar)


def _roots(address: SSAValue, sources: dict[SSAValue, list[SSAValue]]) -> set[SSAValue]:
    pending, seen, roots = [address], set[SSAValue](), set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value.owner, vf.OffsetOp):
            pending.append(value.owner.base)
        elif value in sources:
            pending += sources[value]
        else:
            roots.add(value)
    return roots
