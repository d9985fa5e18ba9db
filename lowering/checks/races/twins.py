"""The two vector cores of a block, where nothing in the kernel tells them apart.

Both then make the same writes in the same order. Each ends with the same value for a byte, so
their writes need no order, whatever comes before. Only a read can see that one is behind.
"""

from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.schedule import MIXED_BLOCK
from pypto_mlir.lowering.checks.findings import note_dependence
from pypto_mlir.lowering.checks.races.state_table import open_state_table, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import CoreClocks
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support


@support(*COLD)
def declare(cx: FunctionContext) -> None:
    open_state_table(cx)
    state_table(cx).has_twins.store(1)


def are_twins(cx: FunctionContext, one: CoreClocks, other: CoreClocks) -> Val:
    numbers, block = (one.number.load(), other.number.load()), one.block.load()
    cube = block * len(MIXED_BLOCK)
    are_vector_cores = numbers[0].ne(numbers[1]) & numbers[0].ne(cube) & numbers[1].ne(cube)
    return state_table(cx).has_twins.load().ne(0) & block.eq(other.block.load()) & are_vector_cores


def note_excused_read(cx: FunctionContext) -> None:
    """A read is excused only while no twin has changed what the other wrote, which takes data."""
    cx.if_(state_table(cx).has_twins.load().ne(0), lambda: note_dependence(cx, Dependence.VALUES))
