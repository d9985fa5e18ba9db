"""Value flow: how values travel through `scf` ops, selects, cells and calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Block, Operation, SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.effects import GLOBAL_MEMORY, values_read, values_written
from pypto_mlir.dialects.walking import ops_in, ops_of_type


class Channel(NamedTuple):
    """A region-branch edge: values that take on whichever of some operands reaches them."""

    receivers: list[SSAValue]
    senders: list[tuple[Operation, int]]
    """The operands, each as an op and an index."""

    @property
    def sent(self) -> list[SSAValue]:
        return [op.operands[index] for op, index in self.senders]


def holds_data(value: SSAValue) -> bool:
    """Whether a value is a register, a mask or a scalar, and not a reference to memory."""
    is_vector = isinstance(value.type, vf.RegType | vf.MaskType | VectorType)
    return is_vector or scalar_dtype(value.type) is not None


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


NodeT = TypeVar("NodeT")


def reachable(
    starts: Iterable[NodeT], successors: Callable[[NodeT], Iterable[NodeT]]
) -> set[NodeT]:
    """`starts`, and all that a graph's edges lead to from them."""
    pending, reached = list(starts), set[NodeT]()
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += successors(node)
    return reached


class ValueFlow:
    """A graph with an edge from each value to those that may take it on.

    It starts with the edges of the channels of `ops`. An analysis adds those that it needs.
    """

    def __init__(self, ops: Iterable[Operation]) -> None:
        # A channel is a node too: a cell may have thousands of senders and of receivers.
        self._before = defaultdict[object, list[object]](list)
        self._after = defaultdict[object, list[object]](list)
        self.senders = set[tuple[Operation, int]]()
        """The operands that only hand a value to a channel."""
        for op in ops:
            for channel in channels(op):
                self.connect(channel.sent, channel.receivers)
                self.senders.update(channel.senders)

    def connect(self, sources: Iterable[SSAValue], receivers: Iterable[SSAValue]) -> None:
        junction = object()
        for source in sources:
            self._after[source].append(junction)
            self._before[junction].append(source)
        for receiver in receivers:
            self._after[junction].append(receiver)
            self._before[receiver].append(junction)

    def sources(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """The backward slice: `values`, and all that may flow into them."""
        return self._values(values, self._before)

    def receivers(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """The forward slice: `values`, and all that they may flow into."""
        return self._values(values, self._after)

    def origins(self, value: SSAValue) -> set[SSAValue]:
        """The sources of a value that have none of their own."""
        return {source for source in self.sources([value]) if source not in self._before}

    @staticmethod
    def _values(starts: Iterable[object], edges: dict[object, list[object]]) -> set[SSAValue]:
        nodes = reachable(starts, lambda node: edges.get(node, ()))
        return {node for node in nodes if isinstance(node, SSAValue)}


def written_parameters(kernel: pl.KernelOp) -> set[int]:
    """The positions of the parameters through which some path of the kernel may write."""
    return _positions(kernel, _written_values(kernel))


def workspace_parameters(kernel: pl.KernelOp) -> set[int]:
    """The positions of the parameters that it writes, and only further on in its text reads."""
    inputs, written, read_back = set[int](), set[int](), set[int]()
    for op in _ops_on_tensors(kernel):
        read, stored = (
            _positions(kernel, origins(kernel, _tensors(op, accessed), through_views=True))
            for accessed in (values_read, values_written)
        )
        inputs |= read - written
        read_back |= (read & written) - stored
        written |= stored
    return read_back - inputs


def written_list_entries(kernel: pl.KernelOp) -> set[SSAValue]:
    """The pointers from lists of tensors through which it may write. They may lead anywhere."""
    entries = set[SSAValue](op.result for op in ops_of_type(kernel, pl.DynamicInputPtrOp))
    return entries and entries & _written_values(kernel)


def list_parameters(kernel: pl.KernelOp) -> set[int] | None:
    """The positions of the descriptors that addresses are taken from, or None if none are taken."""
    descriptors = [op.descriptor for op in ops_of_type(kernel, pl.DynamicInputPtrOp)]
    if not descriptors:
        return None
    return _positions(kernel, origins(kernel, descriptors, through_views=True))


def _written_values(kernel: pl.KernelOp) -> set[SSAValue]:
    """The tensors that an op may write, and all that they may be views of."""
    tensors = [value for op in _ops_on_tensors(kernel) for value in _tensors(op, values_written)]
    return origins(kernel, tensors, through_views=True)


def _ops_on_tensors(kernel: pl.KernelOp) -> list[Operation]:
    return [op for op in ops_in(kernel) if _tensor_operands(op) and not op.regions]


def _tensors(op: Operation, accessed: Callable[..., list[SSAValue | None]]) -> list[SSAValue]:
    """Those that an op reads or writes. `accessed` is `values_read` or `values_written`."""
    found = ([value] if value else _tensor_operands(op) for value in accessed(op, GLOBAL_MEMORY))
    return [tensor for tensors in found for tensor in tensors]


def _tensor_operands(op: Operation) -> list[SSAValue]:
    return [value for value in op.operands if isinstance(value.type, pl.TensorType)]


def _positions(kernel: pl.KernelOp, values: set[SSAValue]) -> set[int]:
    return {parameter.index for parameter in kernel.body.block.args if parameter in values}


def origins(root: Operation, values: list[SSAValue], *, through_views: bool) -> set[SSAValue]:
    """`values`, and every value under `root` that may reach one of them."""
    ops = ops_in(root)
    flow = ValueFlow(ops)
    for op in ops if through_views else ():
        if isinstance(op, pl.GlobalViewOp):
            flow.connect(op.operands[:1], op.results)
    return flow.sources(values)
