"""The warning that a transfer's result depends on the release's default of `compact`."""

from xdsl.ir import SSAValue

from pypto_mlir.dialects import check, pl
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.instrumentation import Access, Client
from pypto_mlir.lowering.library.layouts import round_up
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.passes.checks.portability import tiles_without_compact
from pypto_mlir.releases.meanings import OMITTED_COMPACT

_TWO_PITCHES = Problem.of_difference(
    OMITTED_COMPACT,
    "{here.op} meets {here.tile} with the valid shape [{0}, {1}], so its pitch is {2} with "
    "compact=0 and {3} with compact=1",
)


class _Pitches(Client, name=check.ClientName.PITCHES):
    def before_access(self, cx: FunctionContext, access: Access) -> None:
        for tile in tiles_without_compact(access.op):
            _check_pitch(cx, access.op, tile)


def _check_pitch(cx: FunctionContext, op: pl.CopyingOp, tile: SSAValue) -> None:
    spec, shape = pl.tile_type_of(tile).data, tiles.valid_shape(cx, tile)
    along, across = spec.pitch_axis, 1 - spec.pitch_axis
    declared, packed = tiles.declared_pitch(cx, tile), tiles.packed_pitch(cx, tile)
    if spec.effective_layout in pl.SCALE_LAYOUTS:  # Their groups lie in pairs.
        declared, packed = round_up(declared, 2), round_up(packed, 2)
    values = [*shape, declared, packed]
    cx.if_(
        declared.ne(packed) & (shape[along] > 0) & (shape[across] > spec.block[across]),
        lambda: report(cx, _TWO_PITCHES, here=place(cx, tile, op=op), values=values),
    )
