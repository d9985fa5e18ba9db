"""`vf-specialize-ctrl`: a known-bits analysis of the CTRL register."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_of_type


@dataclass(frozen=True)
class SpecializeCtrlPass(ModulePass):
    """Known-bits analysis of CTRL: give each vector function the bits that all its calls agree on.

    CTRL decides whether register arithmetic saturates. Where `hint.ctrl` lacks a bit, each op that
    depends on it has to branch at run time.
    """

    name = "vf-specialize-ctrl"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions, at_calls = pl.vector_functions(op), dict[str, _KnownBits]()
        if not _writes_in(op):
            for function in op.ops:
                if isinstance(function, pl.VectorFunctionOp | func.FuncOp):
                    hints.CTRL.set(function, *_AT_LAUNCH)
            return
        for caller in op.ops:
            at_entry = _AT_LAUNCH if isinstance(caller, pl.KernelOp) else _KnownBits(0, 0)
            _visit_regions(caller, at_entry, at_calls)
        for name, known in at_calls.items():
            hints.CTRL.set(functions[name], *known)


class _KnownBits(NamedTuple):
    """A mask of the known bits of CTRL, and their values, both as signed 64-bit integers."""

    mask: int
    bits: int

    def meet(self, other: "_KnownBits") -> "_KnownBits":
        mask = self.mask & other.mask & ~(self.bits ^ other.bits)
        return _KnownBits(mask, self.bits & mask)

    def after(self, write: pl.SetCtrlOp) -> "_KnownBits":
        field, value = _signed(write.field), constant_int(write.value)
        if value is None:
            return _KnownBits(self.mask & ~field, self.bits & ~field)
        written = _signed((value << write.start.data) & write.field)
        return _KnownBits(self.mask | field, (self.bits & ~field) | written)


_AT_LAUNCH = _KnownBits(-1, pl.CTRL_AT_LAUNCH)


def _signed(bits: int) -> int:
    return bits - (1 << 64) if bits >> 63 else bits


def _writes_in(op: Operation) -> list[pl.SetCtrlOp]:
    return ops_of_type(op, pl.SetCtrlOp)


def _visit_regions(op: Operation, known: _KnownBits, at_calls: dict[str, _KnownBits]) -> None:
    for region in op.regions:
        for block in region.blocks:
            _visit_block(block, known, at_calls)


def _visit_block(block: Block, known: _KnownBits, at_calls: dict[str, _KnownBits]) -> _KnownBits:
    """Follows a vector core's CTRL to the end of `block`, meeting it into `at_calls` at calls."""
    for op in block.ops:
        if isinstance(op, pl.SetCtrlOp):
            known = known.after(op)
        elif isinstance(op, pl.CallOp):
            name = op.callee.string_value()
            at_calls[name] = at_calls.get(name, known).meet(known)
        elif isinstance(op, pl.SectionOp):
            # A cube core makes no calls, and has a CTRL of its own.
            if op.core.data is Core.VECTOR:
                known = _visit_block(op.body.block, known, at_calls)
        elif op.regions:
            # What no write inside changes holds on each trip, and after any way out.
            for write in _writes_in(op):
                known = known.meet(known.after(write))
            _visit_regions(op, known, at_calls)
    return known
