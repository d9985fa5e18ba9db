"""Following the lanes of loop-carried accumulators, from the masks that zero them to reductions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import SymbolTable

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.demand import is_all_true
from pypto_mlir.passes.analysis.flow import Channel, ValueFlow, channels, reachable

_LOOPS = (scf.ForOp, scf.WhileOp)
_SUMS = {vf.AddOp, vf.AxpyOp, vf.MulAddDstOp}
"""The ops that can stand in for one another as the step of a sum."""
_REDUCTIONS = (vf.CrossLaneOp, pl.ReductionOp)
_READERS = (vf.CrossLaneOp, vf.ConvertingOp, vf.ExpSubOp, vf.WeaveOp, vf.PackOp, vf.StoreAlignOp)


class _Read(NamedTuple):
    op: Any
    register: SSAValue


class _Step(NamedTuple):
    """How the lanes of a register come from the same lanes of others."""

    sources: list[SSAValue]
    mask: SSAValue | None = None
    kept: SSAValue | None = None
    """What the inactive lanes hold, if not zeros."""

    @property
    def inputs(self) -> list[SSAValue]:
        return [*self.sources, *filter(None, [self.kept])]


def _is_register(value: SSAValue) -> bool:
    return isinstance(value.type, vf.RegType)


def _step_of(op: Operation) -> _Step | None:
    if isinstance(op, vf.SelectOp):
        return _Step([op.lhs], op.condition, op.rhs)
    if isinstance(op, vf.LanewiseOp):
        sources = [] if isinstance(op, vf.FullOp) else list(filter(_is_register, op.sources))
        return _Step(sources, op.predicate, op.old)
    if isinstance(op, vf.BitCastOp | vf.ConvertingOp | vf.ExpSubOp):
        sources = list(filter(_is_register, op.operands))
        if vf.dtype_of(sources[0]).width == vf.dtype_of(op.result).width:
            return _Step(sources, op.predicate)
    return None


def _is_arithmetic(op: object) -> bool:
    """Whether an op of `_step_of` computes new values, and does not just choose among some."""
    return isinstance(op, vf.LanewiseOp | vf.ConvertingOp | vf.ExpSubOp) and not isinstance(
        op, vf.MoveOp | vf.FullOp
    )


def _innermost_loop(value: SSAValue) -> Operation | None:
    owner: Any = value.owner
    start: Any = owner.parent_op() if isinstance(owner, Block) else owner
    outward = [start, *ancestors(start)] if isinstance(owner, Block) else ancestors(start)
    return next((op for op in outward if isinstance(op, _LOOPS)), None)


class ReducedValues:
    """What may reach a reduction in a module, through registers or tiles. It is found on demand."""

    def __init__(self, module: Operation) -> None:
        self.module = module

    @cached_property
    def flow(self) -> ValueFlow:
        flow = ValueFlow(ops := ops_in(self.module))
        for op in ops:
            if isinstance(op, pl.CallOp):
                callee: Any = SymbolTable.lookup_symbol(op, op.callee)
                for argument, parameter in zip(op.arguments, callee.body.block.args, strict=True):
                    flow.connect([argument], [parameter])
            elif op.results and not op.regions:
                flow.connect(filter(_holds_lanes, op.operands), op.results)
        return flow

    @cached_property
    def values(self) -> set[SSAValue]:
        reductions = (op for op in ops_in(self.module) if isinstance(op, _REDUCTIONS))
        return self.flow.sources(op.src for op in reductions)

    def follow(self, op: Operation) -> bool:
        """Whether a reduction may read what `op` makes or stores."""
        if isinstance(op, vf.StoreAlignOp):
            return not self.values.isdisjoint(self.flow.sources([op.base]))
        return isinstance(op, vf.CrossLaneOp) or not self.values.isdisjoint(op.results)


def _holds_lanes(value: SSAValue) -> bool:
    return isinstance(value.type, vf.RegType | vf.PtrType | pl.TileType | pl.TileGroupType)


def _reads(op: Operation) -> list[_Read]:
    """The registers that an op reduces, or takes out of the sight of a `_LaneGraph`."""
    if not isinstance(op, _READERS) or _step_of(op):
        return []
    registers = list(dict.fromkeys(filter(_is_register, op.operands)))
    is_store = isinstance(op, vf.StoreAlignOp)
    if is_store and (op.dist.data.family != "NORM" or op.mask_spacing != vf.dtype_of(op.src).size):
        return []
    return [_Read(op, register) for register in registers]


def track_accumulators(ops: list[Operation], reduced: ReducedValues) -> None:
    """Instruments the accumulators among the ops of a function that may lose values to a mask."""
    if not any(isinstance(op, _LOOPS) and any(map(_is_register, op.results)) for op in ops):
        return
    graph, slots, seen = _LaneGraph(ops), count(), set[SSAValue]()
    for op, channel in graph.channels:
        carried = channel.receivers[0]
        if not isinstance(op, _LOOPS) or carried in seen:
            continue
        later = reachable(graph.users[carried], graph.users.__getitem__)
        seen |= (cycle := later & graph.before([carried]))
        if not graph.masked_updates(cycle, later):
            continue
        reads = [r for op in ops for r in _reads(op) if r.register in later and reduced.follow(op)]
        followed = later & graph.before(read.register for read in reads)
        if updates := graph.masked_updates(cycle, followed):
            slot_of = {value: next(slots) for value in graph.inputs if value in followed}
            _Tracker(graph, cycle, updates, reads, slot_of, slots).instrument()


class _LaneGraph:
    """The flow of lanes that stay in their place, between the registers of a function."""

    def __init__(self, ops: list[Operation]) -> None:
        self.steps: dict[SSAValue, _Step] = {
            op.results[0]: step for op in ops if (step := _step_of(op))
        }
        self.channels = [
            (op, channel)
            for op in ops
            for channel in channels(op)
            if channel.receivers and _is_register(channel.receivers[0])
        ]
        self.inputs = {value: step.inputs for value, step in self.steps.items()}
        for _, channel in self.channels:
            self.inputs.update(dict.fromkeys(channel.receivers, channel.sent))
        self.users = defaultdict[SSAValue, list[SSAValue]](list)
        for value, inputs in self.inputs.items():
            for source in inputs:
                self.users[source].append(value)

    def before(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return reachable(values, lambda value: self.inputs.get(value, ()))

    def masked_updates(self, cycle: set[SSAValue], followed: set[SSAValue]) -> set[SSAValue]:
        """The results of the ops that update an accumulator under a mask that zeroes.

        After its loop, an op goes on updating it if it is of a kind that the loop has. Any other
        masked op is taken to drop lanes on purpose.
        """
        kinds = {type(value.owner) for value in cycle}
        kinds |= _SUMS if kinds & _SUMS else set()

        def continuations(value: SSAValue) -> Iterator[SSAValue]:
            for user in self.users[value]:
                is_once = _innermost_loop(user) is _innermost_loop(value)
                is_update = type(user.owner) in kinds and is_once
                if user in followed and (is_update or not _is_arithmetic(user.owner)):
                    yield user

        def zeroes(value: SSAValue) -> bool:
            step, spacing = self.steps.get(value), vf.dtype_of(value).size
            is_zeroing = step is not None and step.kept is None
            is_update = value in cycle or _is_arithmetic(value.owner)
            return is_zeroing and is_update and not is_all_true(step and step.mask, spacing)

        return set(filter(zeroes, reachable(cycle & followed, continuations)))


class _Tracker(NamedTuple):
    """The histories of one accumulator, and of all between it and its reductions."""

    graph: _LaneGraph
    cycle: set[SSAValue]
    updates: set[SSAValue]
    reads: list[_Read]
    slot_of: dict[SSAValue, int]
    free_slots: Iterator[int]

    def instrument(self) -> None:
        for value, step in self.graph.steps.items():
            if value in self.slot_of:
                self._follow_step(value, step)
        for op, channel in self.graph.channels:
            if any(value in self.slot_of for value in channel.receivers):
                self._follow_channel(op, channel)
        for op, register in self.reads:
            where = {"slot": self.slot_of[register], "lanes": _lanes(register)}
            Builder.before(op).op(check.ReducedLanesOp, op.predicate, label=op.name, **where)

    def _slots(self, values: Iterable[SSAValue]) -> list[int] | None:
        return [self.slot_of[value] for value in values if value in self.slot_of] or None

    def _follow_step(self, value: Any, step: _Step) -> None:
        def chosen_from(source: SSAValue) -> Iterable[SSAValue]:
            is_choice = source in self.cycle and not _is_arithmetic(source.owner)
            return self.graph.inputs[source] if is_choice and not _is_carried(source) else ()

        op: Operation = value.owner
        sources = reachable(step.sources, chosen_from) & self.cycle
        Builder(InsertPoint.after(op), op.location).op(
            check.TrackLanesOp,
            step.mask,
            slot=self.slot_of[value],
            lanes=_lanes(value),
            sources=self._slots(step.sources),
            kept=step.kept and self.slot_of.get(step.kept),
            label=op.name if value in self.updates else None,
            starts=_is_arithmetic(op) and any(map(_is_carried, sources)),
        )

    def _follow_channel(self, op: Operation, channel: Channel) -> None:
        """Passes histories through a slot of the channel's own, since registers may swap."""
        edge, lanes = next(self.free_slots), _lanes(channel.receivers[0])
        for sender, index in channel.senders:
            sent = sender.operands[index]
            is_carried = isinstance(op, _LOOPS) and channel.receivers[0] in self.cycle
            seeds = is_carried and sender is op and self._is_seed(sent, op)
            step = self.graph.steps.get(sent) if seeds else None
            Builder.before(sender).op(
                check.TrackLanesOp,
                step.mask if step and step.kept is None else None,
                slot=edge,
                lanes=lanes,
                sources=self._slots([sent]),
                starts=seeds,
                ends=seeds or (is_carried and isinstance(sender, scf.YieldOp)),
            )
        for value in filter(self.slot_of.__contains__, channel.receivers):
            owner: Any = value.owner
            point = InsertPoint.after(op) if owner is op else InsertPoint.at_start(owner)
            where = {"slot": self.slot_of[value], "lanes": lanes}
            Builder(point, op.location).op(check.TrackLanesOp, None, sources=[edge], **where)

    def _is_seed(self, initial: SSAValue, loop: Operation) -> bool:
        """Whether it is a loss to zero the lanes of the value that the accumulator starts with."""
        if initial in self.slot_of:
            return False
        if isinstance(initial.owner, vf.FullOp):
            # Zero beats the start of an extreme. Other readers often drop such lanes unseen.
            sign, kinds = _sign_of(initial.owner.src), {type(value.owner) for value in self.updates}
            is_beaten = vf.MaxOp in kinds if sign < 0 else sign > 0 and vf.MinOp in kinds
            return is_beaten and all(isinstance(read.op, vf.CrossLaneOp) for read in self.reads)
        # A first trip may be peeled off. But a mask that never changes only drops garbage.
        masks = (self.graph.steps[value].mask for value in self.updates & self.cycle)
        loads = self.graph.before([initial])
        others = self.graph.before(self.cycle) - loads
        is_peeled = not _tiles_loaded(loads).isdisjoint(_tiles_loaded(others))
        return is_peeled and all(mask and _varies(mask, loop) for mask in masks)


def _sign_of(scalar: SSAValue) -> int:
    """That of a constant, or else 0."""
    if isinstance(maker := scalar.owner, pl.ConvertOp):
        return _sign_of(maker.operands[0])
    constant: Any = maker.value if isinstance(maker, arith.ConstantOp) else None
    return (constant.value.data > 0) - (constant.value.data < 0) if constant else 0


def _tiles_loaded(registers: Iterable[SSAValue]) -> set[SSAValue]:
    bases = (value.owner.base for value in registers if isinstance(value.owner, vf.LoadAlignOp))
    return reachable(bases, lambda v: [v.owner.base] if isinstance(v.owner, vf.OffsetOp) else ())


def _varies(value: SSAValue, loop: Operation) -> bool:
    """Whether a value may differ between the trips of a loop."""
    makers = reachable([value], lambda v: () if isinstance(v.owner, Block) else v.owner.operands)
    return any(_is_carried(maker) and loop.is_ancestor(maker.owner) for maker in makers)


def _is_carried(value: SSAValue) -> bool:
    return isinstance(value.owner, (Block, *_LOOPS))


def _lanes(register: SSAValue) -> int:
    return vf.REGISTER_BYTES // vf.dtype_of(register).size
