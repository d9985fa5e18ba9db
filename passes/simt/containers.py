"""`simt-resolve-containers`: every access names a parameter."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from pypto_mlir.dialects import debug, pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import NotSupported
from pypto_mlir.passes.analysis.flow import ValueFlow, channels
from pypto_mlir.passes.rewriting import erase, replace
from pypto_mlir.passes.simt.common import insert_if, structured_functions


@dataclass(frozen=True)
class ResolveContainersPass(ModulePass):
    """Replace a variable that holds a tile or a tensor by the position of the parameter it holds.

    An op on it becomes a chain of branches, with a copy of the op for each parameter that can reach
    it. Threads may then choose different ones. Run it after `pl-promote-cells`.
    """

    name = "simt-resolve-containers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            _resolve(function)


def _resolve(function: simt.FuncOp) -> None:
    ops, parameters = ops_in(function.body), function.body.block.args
    carriers = [c for op in ops for c in channels(op) if simt.is_container(c.receivers[0].type)]
    flow = ValueFlow(ops if carriers else ())
    users = {
        op: _candidates(op, flow, parameters)
        for op in ops
        if isinstance(op, simt.AccessOp | simt.DumpDataOp | pl.ValidShapeOp | debug.SpillOp)
        and simt.is_container(op.operands[0].type)
        and op.operands[0] not in parameters
    }
    for op, index in (sender for channel in carriers for sender in channel.senders):
        if isinstance(sent := op.operands[index], BlockArgument) and sent in parameters:
            op.operands[index] = Builder.before(op).constant(sent.index, i32)
    for op in ops:
        if isinstance(op, pl.ZeroOp) and simt.is_container(op.result.type):
            replace(op, Builder.before(op).constant(-1, i32))
    for receiver in (receiver for channel in carriers for receiver in channel.receivers):
        Rewriter.replace_value_with_new_type(receiver, i32)
    for op, candidates in users.items():
        is_used = any(result.first_use for result in op.results)
        results = _dispatch(Builder.before(op), op, candidates, is_used)
        replace(op, results) if is_used else erase(op)


def _candidates(
    op: Operation, flow: ValueFlow, parameters: Sequence[BlockArgument]
) -> list[BlockArgument]:
    sources = flow.sources(op.operands[:1])
    if found := [parameter for parameter in parameters if parameter in sources]:
        return found
    raise NotSupported(f"'{op.name}' needs one of the function's parameters", position_of(op))


def _dispatch(
    builder: Builder, op: Operation, candidates: list[BlockArgument], is_used: bool
) -> Sequence[SSAValue]:
    """Inserts copies of `op`, of which the one runs whose parameter the first operand numbers."""
    first, *others = candidates
    if not others:
        copy = builder.insert(op.clone())
        copy.operands[0] = first
        return copy.results if is_used else ()
    arms = Block(), Block()
    for arm, part in zip(arms, ([first], others), strict=True):
        with builder.at(arm):
            builder.insert(scf.YieldOp(*_dispatch(builder, op, part, is_used)))
    is_first = builder.compare("eq", op.operands[0], builder.constant(first.index, i32))
    return insert_if(builder, is_first, *arms)
