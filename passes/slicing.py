"""Program slicing: cutting a function down to what some of its ops depend on."""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.traits import IsTerminator

from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow, channels
from pypto_mlir.passes.rewriting import erase


def keep_slice(function: Operation, roots: Sequence[Operation]) -> None:
    """Erases all but `roots`, the `scf` ops, and the ops that compute their operands.

    Loops and branches stop carrying the values that nothing is left to use.
    """
    ops = ops_in(function.regions[0])
    structure = [op for op in ops if op.regions or op.has_trait(IsTerminator)]
    carried = [channel for op in structure for channel in channels(op)]
    senders = {sender for channel in carried for sender in channel.senders}
    kept = {*roots, *structure}
    flow = ValueFlow(structure)
    for op in ops:
        if op not in kept:
            flow.connect(op.operands, op.results)
    live = flow.sources(
        value
        for op in kept
        for index, value in enumerate(op.operands)
        if (op, index) not in senders
    )

    dead = [channel for channel in carried if live.isdisjoint(channel.receivers)]
    dead_operands = defaultdict[Operation, set[int]](set)
    for op, index in (sender for channel in dead for sender in channel.senders):
        dead_operands[op].add(index)
    for op, indices in dead_operands.items():
        op.operands = [value for index, value in enumerate(op.operands) if index not in indices]
    for op in reversed(ops):
        if op not in kept and live.isdisjoint(op.results):
            erase(op)
    _erase_receivers([value for channel in dead for value in channel.receivers], structure)


def _erase_receivers(values: list[SSAValue], structure: list[Operation]) -> None:
    for value in values:
        if isinstance(value, BlockArgument):
            value.block.erase_arg(value)
    dead = set(values)
    for op in structure:
        results = [result for result in op.results if result not in dead]
        if len(results) < len(op.results):
            smaller = type(op).create(
                operands=op.operands,
                result_types=[result.type for result in results],
                regions=[op.detach_region(region) for region in op.regions],
            )
            for old, new in zip(results, Builder.before(op).insert(smaller).results, strict=True):
                old.replace_all_uses_with(new)
            erase(op)
