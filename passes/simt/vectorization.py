"""`simt-vectorize`: a vector for each value that differs between the lanes of a warp."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import vector
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.dialects.warps import element_of, is_warp, warp_of
from pypto_mlir.errors import NotSupported
from pypto_mlir.passes.analysis.flow import channels
from pypto_mlir.passes.analysis.uniformity import conditions, varying_values
from pypto_mlir.passes.simt.common import needs_pass, structured_functions


@dataclass(frozen=True)
class VectorizePass(ModulePass):
    """Whole-function vectorisation: make a thread's function that of a warp.

    A value that may differ between the lanes becomes a `vector<32x...>`, and a uniform one stays a
    scalar. Ops of `simt` take either. Where another op, a branch or a loop needs a scalar as a
    vector, it gets a `vector.broadcast`. Run it after `simt-predicate`.
    """

    name = "simt-vectorize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            ops, varying = ops_in(function.body), varying_values(function)
            for inner in ops:
                _check_is_legal(inner, varying)
            for value in varying:
                if not is_warp(value.type):
                    Rewriter.replace_value_with_new_type(value, warp_of(value.type))
            _broadcast(ops)
            function.vectorized = UnitAttr()


def _check_is_legal(op: Operation, varying: set[SSAValue]) -> None:
    if op.regions and not varying.isdisjoint(conditions(op)):
        raise needs_pass(op, "divides a warp", "simt-predicate")
    for result in varying.intersection(op.results):
        if simt.is_container(result.type):
            raise needs_pass(op, "chooses a tile or a tensor", "simt-resolve-containers")
        if not scalar_dtype(element_of(result.type)):
            raise NotSupported(f"a thread cannot hold a value of {result.type}", position_of(op))
    fields = (getattr(op, name, None) for name in ("active", "base", "lanes", "work"))
    if not varying.isdisjoint(fields):
        message = f"'{op.name}' needs a mask, a base or a count that is the same for the whole warp"
        raise NotSupported(message, position_of(op))


def _vector_operands(op: Operation) -> Iterator[tuple[Operation, int]]:
    """The operands, of `op` or of its terminators, that must be vectors."""
    if op.regions or op.name == "arith.select":
        for channel in channels(op):
            if is_warp(channel.receivers[0].type):
                yield from channel.senders
    elif op.dialect_name() in ("arith", "pl") and any(map(is_warp, op.operand_types)):
        yield from ((op, index) for index in range(len(op.operands)))


def _broadcast(ops: list[Operation]) -> None:
    wanted = {operand for op in ops for operand in _vector_operands(op)}
    made: dict[tuple[SSAValue, Block | None], SSAValue] = {}
    for op in ops:
        for index, value in enumerate(op.operands):
            if (op, index) in wanted and not is_warp(value.type):
                if (key := (value, op.parent)) not in made:
                    splat = vector.BroadcastOp.create(
                        operands=[value], result_types=[warp_of(value.type)]
                    )
                    made[key] = Builder.before(op).insert(splat).results[0]
                op.operands[index] = made[key]
