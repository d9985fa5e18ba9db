"""How values travel through `scf` ops, selects and cells."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from pypto_mlir.dialects import pl


class Channel(NamedTuple):
    """Values that take on, unchanged, whichever of some operands reaches them."""

    receivers: list[SSAValue]
    senders: list[tuple[Operation, int]]
    """Each is an op and the index of its operand."""

    @property
    def sent(self) -> list[SSAValue]:
        return [op.operands[index] for op, index in self.senders]


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def channels(op: Operation) -> Iterator[Channel]:
    if isinstance(op, scf.IfOp):
        for index, result in enumerate(op.results):
            yield Channel([result], [(terminator(region.block), index) for region in op.regions])
    elif isinstance(op, scf.ForOp):
        body = op.body.block
        for index, result in enumerate(op.results):
            senders = [(op, index + 3), (terminator(body), index)]
            yield Channel([body.args[index + 1], result], senders)
    elif isinstance(op, scf.WhileOp):
        before, after = (region.block for region in op.regions)
        for index, argument in enumerate(before.args):
            yield Channel([argument], [(op, index), (terminator(after), index)])
        for index, result in enumerate(op.results):
            yield Channel([after.args[index], result], [(terminator(before), index + 1)])
    elif op.name == "arith.select":
        yield Channel([op.results[0]], [(op, 1), (op, 2)])
    elif isinstance(op, pl.CellOp):
        users = [use.operation for use in op.result.uses]
        yield Channel(
            [user.result for user in users if isinstance(user, pl.GetOp)],
            [(user, 1) for user in users if isinstance(user, pl.SetOp)],
        )


def written_parameters(kernel: pl.KernelOp) -> set[int]:
    """The positions of the parameters whose buffer some path through the kernel may write."""
    return accessed_parameters(kernel, [op for op in kernel.walk() if _writes_tensor(op)])


def _writes_tensor(op: Operation) -> bool:
    if isinstance(op, pl.TransferOp):
        return op.WRITES_TENSOR
    return isinstance(op, pl.SetValOp | pl.InitOutputOp)


def accessed_parameters(kernel: pl.KernelOp, ops: list[Operation]) -> set[int]:
    """The positions of the parameters whose buffer may be behind a tensor operand of `ops`."""
    tensors = [
        value for op in ops for value in op.operands if isinstance(value.type, pl.TensorType)
    ]
    reached = origins(kernel, tensors, through_views=True)
    return {parameter.index for parameter in kernel.body.block.args if parameter in reached}


def origins(root: Operation, values: list[SSAValue], *, through_views: bool) -> set[SSAValue]:
    """`values`, and every value under `root` that may reach one of them."""
    sources: dict[SSAValue, list[SSAValue]] = {}
    for op in root.walk():
        for channel in channels(op):
            sources |= dict.fromkeys(channel.receivers, channel.sent)
        if through_views and isinstance(op, pl.GlobalViewOp):
            sources[op.results[0]] = [op.operands[0]]
    pending, reached = list(values), set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in reached:
            reached.add(value)
            pending += sources.get(value, ())
    return reached
