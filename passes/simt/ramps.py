"""`simt-find-ramps`: integers that are affine in the lane, computed once for the warp."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.analysis.uniformity import Carried, carried_by, step_of, varying_values
from pypto_mlir.passes.rewriting import erase_dead_ops, replace
from pypto_mlir.passes.simt.common import folded, structured_functions

_MOST_ROUNDS = 8
"""Each round may show more values to be uniform. Stopping early loses only speed."""
_DEEPEST_SEARCH = 64
"""How many ops back the search for clear bits goes."""


@dataclass(frozen=True)
class FindRampsPass(ModulePass):
    """Move integer arithmetic on a `simt.ramp` onto its base, which the warp computes only once.

    Sums, multiples and narrowing are affine as they wrap. Widening, division and masking are so
    where the base is known to be aligned, so that no lane carries: `tid // 32` is then uniform. A
    loop that adds a uniform step to a ramp carries only its base.
    """

    name = "simt-find-ramps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            find_ramps(function)


def find_ramps(function: simt.FuncOp) -> None:
    for _ in range(_MOST_ROUNDS):
        if not _Round(function).run():
            break
    erase_dead_ops(function)


class _Affine(NamedTuple):
    base: SSAValue
    stride: int


def _width(value: SSAValue[Any]) -> int:
    return value.type.bitwidth


class _Round:
    """One walk over a function."""

    def __init__(self, function: simt.FuncOp) -> None:
        self._function, self._varying = function, varying_values(function)
        self._zeros: dict[SSAValue, int] = {}

    def run(self) -> bool:
        """Rewrites what it can, and tells whether there was anything."""
        has_changed = False
        for op in ops_in(self._function.body):
            if isinstance(op, scf.WhileOp):
                for position in range(len(carried_by(op))):
                    has_changed |= self._carry_base(op, carried_by(op)[position])
            elif not op.regions and op.results and isinstance(op.results[0].type, IntegerType):
                builder = Builder.before(op)
                if affine := self._fold(op, builder):
                    replace(op, self._ramp(builder, affine))
                    has_changed = True
        return has_changed

    def _affine(self, value: SSAValue) -> _Affine | None:
        if isinstance(op := value.owner, simt.RampOp):
            return None if op.base in self._varying else _Affine(op.base, op.stride.data)
        return None if value in self._varying else _Affine(value, 0)

    def _ramp(self, builder: Builder, affine: _Affine) -> SSAValue:
        base, half = affine.base, 1 << (_width(affine.base) - 1)
        if stride := (affine.stride + half) % (2 * half) - half:
            self._varying.add(base := builder.value(simt.RampOp, base, stride=stride, to=base.type))
        return base

    def _fold(self, op: Operation, builder: Builder) -> _Affine | None:
        """Inserts the op on its operands' bases, if it takes a ramp and its result is affine."""
        operands = [found for found in map(self._affine, op.operands) if found]
        if len(operands) < len(op.operands) or not any(found.stride for found in operands):
            return None
        if isinstance(op, arith.MuliOp | arith.AndIOp):
            operands.sort(key=lambda found: not found.stride)
        if (stride := self._stride(op, *operands)) is None:
            return None
        bases = [found.base for found in operands]
        scalar = op.create(
            operands=bases, result_types=op.result_types, properties=op.properties.copy()
        )
        return _Affine(builder.insert(scalar).results[0], stride)

    def _stride(self, op: Operation, ramp: _Affine, *others: _Affine) -> int | None:
        """The stride of the op's result, or None if that is not affine."""
        if isinstance(op, pl.ConvertOp):
            narrows = 1 < _width(op.result) <= _width(op.source)
            widens = _width(op.result) > _width(op.source) and self._lane_bits(ramp)
            return ramp.stride if narrows or widens else None
        if isinstance(op, arith.AddiOp | arith.SubiOp):
            return ramp.stride + others[0].stride * (1 if isinstance(op, arith.AddiOp) else -1)
        if len(others) != 1 or others[0].stride:
            return None
        other, bits = others[0].base, self._lane_bits(ramp)
        known = folded(other)
        if isinstance(op, pl.FloorDivOp | pl.ModOp) and (op.unsigned or (known or 0) > 0):
            if bits and self._trailing_zeros(other) >= bits:
                return ramp.stride if isinstance(op, pl.ModOp) else 0
        elif known is None:
            return None
        elif isinstance(op, arith.MuliOp):
            return ramp.stride * known
        elif isinstance(op, pl.LShiftOp) and 0 <= known < _width(other):
            return ramp.stride << known
        elif isinstance(op, pl.RShiftOp) and bits and bits <= known < _width(other):
            return 0
        elif isinstance(op, arith.AndIOp) and bits:
            return {0: 0, (1 << bits) - 1: ramp.stride}.get(known % (1 << bits))
        return None

    def _lane_bits(self, ramp: _Affine) -> int:
        """The low bits in which alone the lanes differ, or 0 if they may carry into any."""
        bits = (ramp.stride * (WARP_SIZE - 1)).bit_length()
        is_aligned = bits < _width(ramp.base) and bits <= self._trailing_zeros(ramp.base)
        return bits if ramp.stride > 0 and is_aligned else 0

    def _trailing_zeros(self, value: SSAValue, depth: int = _DEEPEST_SEARCH) -> int:
        """The low bits of an integer that are known to be clear."""
        if depth and value not in self._zeros:
            self._zeros[value] = 0  # The answer for a value that depends on itself.
            self._zeros[value] = min(self._count_zeros(value, depth), _width(value))
        return self._zeros.get(value, 0)

    def _count_zeros(self, value: SSAValue, depth: int) -> int:
        zeros, op = partial(self._trailing_zeros, depth=depth - 1), value.owner
        if (known := folded(value)) is not None:
            return (known & -known).bit_length() - 1 if known else _width(value)
        if isinstance(value, BlockArgument) and isinstance(loop := op.parent_op(), scf.WhileOp):
            for variable in carried_by(loop):
                if value in (variable.in_test, variable.in_body) and (step := step_of(variable)):
                    return min(zeros(variable.initial), zeros(step))
        match op:
            case arith.AddiOp() | arith.SubiOp() | pl.ModOp():
                return min(map(zeros, op.operands))
            case arith.MuliOp():
                return sum(map(zeros, op.operands))
            case arith.AndIOp():
                return max(map(zeros, op.operands))
            case pl.LShiftOp():
                return zeros(op.lhs) + max(folded(op.rhs) or 0, 0)
            case pl.ConvertOp() if isinstance(op.source.type, IntegerType) and _width(value) > 1:
                return zeros(op.source)
        return 0

    def _carry_base(self, loop: scf.WhileOp, variable: Carried) -> bool:
        """Makes a loop carry only the base of a ramp, to which it adds the same in every lane."""
        initial, step = self._affine(variable.initial), step_of(variable)
        if not (initial and initial.stride and step) or step in self._varying:
            return False
        test, body = loop.before_region.block, loop.after_region.block
        if list(terminator(test).operands).count(variable.in_test) > 1:
            return False
        self._varying -= {variable.in_test, variable.in_body}
        builder = Builder.before(loop)
        for base, block in ((variable.in_test, test), (variable.in_body, body)):
            uses = [use for use in base.uses if use.operation is not terminator(test)]
            with builder.at(InsertPoint.at_start(block)):
                ramp = self._ramp(builder, _Affine(base, initial.stride))
            for use in uses:
                use.operation.operands[use.index] = ramp
        if uses := list(variable.result.uses):
            lanes = self._ramp(builder, _Affine(builder.zero(step.type), initial.stride))
            with builder.at(InsertPoint.after(loop)):
                self._varying.add(total := builder.arith(arith.AddiOp, variable.result, lanes))
            for use in uses:
                use.operation.operands[use.index] = total
        end = terminator(body)
        with builder.at(InsertPoint.before(end)):
            end.operands[variable.in_test.index] = builder.arith(
                arith.AddiOp, variable.in_body, step
            )
        loop.operands[variable.in_test.index] = initial.base
        return True
