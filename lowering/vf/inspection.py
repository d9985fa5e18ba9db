"""Probes, which check an access for the executor and add it to the inspector's footprints."""

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.elision.inspector import Inspection
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import access_address, check_access, check_active_lanes, fits
from pypto_mlir.lowering.vf.unaligned import first_lanes


@rules.on(vf.ProbeOp)
def _probe(
    cx: FunctionContext,
    op: vf.ProbeOp,
    base: Tile | Val,
    offset: Val,
    mask: Val | None,
    count: Val | None,
) -> None:
    inspection: Inspection | None = cx.extensions.get(Inspection)
    if inspection is None:
        raise needs_pass(op, "pl-drop-hints")
    address, (lanes, unit, alignment) = access_address(op, base, offset), op.extent
    active = None if mask is None else respace(mask, op.mask_spacing)
    if count is not None:
        active = first_lanes(cx, count, op.mask_spacing)

    def check_lanes() -> None:
        known = cx.table([0] * lanes, 1) if active is None else active
        check_active_lanes(cx, address, known, unit, alignment)
        if op.masked_by_data:  # The data decides whether the executor faults.
            inspection.keep_all_in_vec()

    if active is None and not op.masked_by_data:
        check_access(cx, address, op.extent.size, alignment)
    else:
        cx.if_(~fits(address, op.extent.size, alignment), check_lanes)
    if op.writes:
        inspection.note_store(op, address, active)
    else:
        inspection.note_load(op, address)
