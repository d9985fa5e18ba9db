"""The state that the rules of a SIMT function work in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Block, SSAValue

from pypto_mlir.dialects import debug, pl, simt
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.dialects.warps import WARP_SIZE, is_warp
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext
from pypto_mlir.lowering.native import interrupts
from pypto_mlir.lowering.simt.observer import observers_of
from pypto_mlir.lowering.simt.values import as_vector, ballot, first_lane, lane_of, unsplat

_WORK_PER_WARP_OP = 4
RECIPROCAL_BITS = 24
"""With as many bits of fraction, a reciprocal gives exact quotients of operands of half as many."""

warp_rules = RuleTable[Any]()
"""The rules that take the place of an op's own in a SIMT function."""


class ThreadBlock(abi.Record):
    """The block of threads that a core is running. The lists have x, y and z."""

    sizes = abi.Array(abi.Word(), 3)
    grid = abi.Array(abi.Word(), 3)
    thread_count = abi.Word()
    warp_count = abi.Word()
    block_count = abi.Word()
    """The blocks of the grid, on all cores."""
    index = abi.Word()
    """The block's linear index in the grid."""
    end = abi.Word()
    step = abi.Word()
    """The core goes on to the block `index + step`, if that is below `end`."""


class Buffer(NamedTuple):
    """The memory behind a tensor or a tile, in elements."""

    base: Val
    capacity: Val
    origin: Val
    """The number of the container's first element."""
    strides: tuple[Val, ...]
    is_private: Val
    """Whether no other host thread can reach it."""


class WarpContext(FunctionContext):
    """The builder of the function that runs a core's blocks of threads, a warp at a time."""

    has_whole_warps = False
    """Whether every lane of every warp is known to have a thread."""
    coordinates: Sequence[Val]
    """The x, y and z of the running block, as `i32`s."""
    warp: Val
    """The number of the running warp, as an `i64`."""
    existing: Val
    """The mask of its lanes that have a thread."""

    def __init__(self, module: ModuleContext, entry: Block, function: simt.FuncOp) -> None:
        super().__init__(module, entry)
        self.function = function
        self.work_per_warp = len(ops_in(function)) * _WORK_PER_WARP_OP
        self.access_count = len(ops_of_type(function, simt.AccessOp))
        self.threads = ThreadBlock(Val(self, entry.args[1]))
        # These are read once, since LLVM takes any store of a thread to change them.
        self.sizes = [size.load().resize(32).smax(1) for size in self.threads.sizes]
        self.grid = [size.load().resize(32).smax(1) for size in self.threads.grid]
        self.reciprocals = [
            (size + ((1 << RECIPROCAL_BITS) - 1)).apply(arith.DivUIOp, size).resize(64)
            for size in self.sizes
        ]
        self.thread_count = self.threads.thread_count.load()
        self.warp_count = self.threads.warp_count.load()
        self.buffers: dict[SSAValue, Buffer] = {}
        self.observers = observers_of(module)
        self._work = self.stack(abi.WORD_BYTES)
        self._work.store(0)

    def poll(self, work: Operand) -> None:
        """Emits a safepoint, which counts in a register so that a tight loop stays tight."""
        work = self.index(work).apply(arith.MinUIOp, pl.WORK_PER_CHECK)
        self._work.store(total := self._work.load() + work)
        self.if_(self.unlikely(total > pl.WORK_PER_CHECK), self.flush_work)

    def flush_work(self) -> None:
        interrupts.poll(self, self._work.load())
        self._work.store(0)

    def active(self, op: simt.PredicatedOp | debug.DebugOp) -> Val:
        return self.existing if op.active is None else self.lowered[op.active]

    def thread(self, lane: Val) -> Val:
        """The linear index of a lane's thread."""
        return self.warp * WARP_SIZE + lane

    def lower_op(self, op: Any) -> None:
        if op.results and is_warp(op.results[0].type) and isinstance(op, simt.LanewiseOp):
            scalars = {value: self.lowered[value] for value in op.operands}
            self.lowered |= {value: as_vector(lowered) for value, lowered in scalars.items()}
            super().lower_op(op)
            self.lowered |= scalars
        else:
            super().lower_op(op)
        for result in op.results:
            if is_warp(result.type):
                self.lowered[result] = as_vector(self.lowered[result])

    def rule_for(self, op: Any) -> Any:
        return warp_rules.find(type(op)) or super().rule_for(op)

    def require(
        self,
        condition: Val,
        message: str | abi.Message | Val,
        first: Operand = 0,
        second: Operand = 0,
    ) -> None:
        """Takes a warp's values too. A fault then names the first thread that has it."""
        condition = unsplat(condition)

        def fail() -> None:
            text, values = message, [self.index(first), self.index(second)]
            if condition.lanes:
                lane = first_lane(~ballot(condition))
                values = [lane_of(value, lane) for value in values]
                if isinstance(message, str) and "{1}" not in message:
                    text, values[1] = message + ", in thread {1}", self.thread(lane)
            with reporting_block(self, self.threads.index.load()):
                FunctionContext.require(self, self.constant(0).ne(0), text, *values)

        self.if_(ballot(~condition).ne(0) if condition.lanes else ~condition, fail)

    def warn(self, site: Val, first: Operand = 0, second: Operand = 0) -> None:
        with reporting_block(self, self.threads.index.load()):
            super().warn(site, first, second)


@contextmanager
def reporting_block(cx: FunctionContext, block: Val) -> Iterator[None]:
    """Makes faults and warnings name a block of threads, of which a core may run many."""
    own = cx.header.block_idx.load()
    cx.header.block_idx.store(block)
    yield
    cx.header.block_idx.store(own)
