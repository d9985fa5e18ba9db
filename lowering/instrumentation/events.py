"""The accesses to memory that clients are told of, with their addresses resolved."""

from typing import Any, NamedTuple

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, values_written
from pypto_mlir.dialects.instrumentation import register_lanes
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.instrumentation.footprints import Footprint
from pypto_mlir.lowering.numerics.bitmasks import active_bytes
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import access_address, start_of


class Access(NamedTuple):
    """One run of an op on tiles or tensors."""

    op: Any
    pipe: pl.PipeType
    footprints: list[Footprint]
    """The bytes of each operand. Reads come first."""


class RegisterAccess(NamedTuple):
    """One run of a load or a store of a vector function, which pipe V makes in Vec memory.

    Its methods emit code only when a client calls them: such accesses fill a kernel's inner loops.
    """

    cx: FunctionContext
    op: Any

    @property
    def mode(self) -> Mode:
        return Mode.WRITE if values_written(self.op, ON_CHIP_MEMORY) else Mode.READ

    def address(self) -> Val:
        """The address of the first lane, or that from which the op's indices count."""
        cx, op = self
        base = cx.lowered[op.base]
        if isinstance(op, vf.IndexedOp):
            return start_of(base)
        if isinstance(op, vf.SqueezeStoreOp):
            return start_of(base) + cx.state.squeezed_bytes.load()
        return access_address(op, base, cx.lowered[op.offset])

    def byte_count(self) -> Val:
        """The bytes of the active lanes."""
        cx, op = self
        lanes, unit = register_lanes(op)
        if isinstance(op, vf.SqueezeStoreOp):
            return (cx.state.pending_squeeze.load() - 1).smax(0)
        if isinstance(op, vf.StoreUnalignOp):
            return cx.lowered[op.count].clamp(0, lanes) * unit
        if op.predicate is None:
            return cx.constant(lanes * unit)
        active = respace(cx.lowered[op.predicate], op.mask_spacing or 1)
        if isinstance(op, vf.LoadBlocksOp):  # It reads all of a block or none.
            active, unit = active.view(i32).ne(0), pl.BLOCK_BYTES
        else:
            active = active.shuffle(range(lanes))
        return active_bytes(active, unit)
