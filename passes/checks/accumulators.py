"""Following the lanes of loop-carried accumulators, from the masks that zero them to reductions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.passes.analysis.demand import is_all_true
from pypto_mlir.passes.analysis.flow import Channel, channels, reachable

_LOOPS = (scf.ForOp, scf.WhileOp)
_SUMS = {vf.AddOp, vf.AxpyOp, vf.MulAddDstOp}
"""The ops that can stand in for one another as the step of a sum."""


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


def track_accumulators(ops: list[Operation]) -> None:
    """Instruments the accumulators among the ops of a function that may lose values to a mask."""
    reductions = [op for op in ops if isinstance(op, vf.CrossLaneOp)]
    if not reductions or not any(isinstance(op, _LOOPS) and op.results for op in ops):
        return
    graph, slots, seen = _LaneGraph(ops), count(), set[SSAValue]()
    reduced = graph.before(op.src for op in reductions)
    for op, channel in graph.channels:
        carried = channel.receivers[0]
        if isinstance(op, _LOOPS) and carried in reduced and carried not in seen:
            later = reachable(graph.users[carried], graph.users.__getitem__)
            seen |= (cycle := later & graph.before([carried]))
            followed = later & reduced
            if updates := graph.masked_updates(cycle, followed):
                slot_of = {value: next(slots) for value in graph.inputs if value in followed}
                _Tracker(graph, cycle, updates, slot_of, slots).instrument(reductions)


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
    slot_of: dict[SSAValue, int]
    free_slots: Iterator[int]

    def instrument(self, reductions: list[vf.CrossLaneOp]) -> None:
        for value, step in self.graph.steps.items():
            if value in self.slot_of:
                self._follow_step(value, step)
        for op, channel in self.graph.channels:
            if any(value in self.slot_of for value in channel.receivers):
                self._follow_channel(op, channel)
        for op in reductions:
            if op.src in self.slot_of:
                where = {"slot": self.slot_of[op.src], "lanes": _lanes(op.src)}
                Builder.before(op).op(check.ReducedLanesOp, op.mask, label=op.name, **where)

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
            ends = isinstance(op, _LOOPS) and isinstance(sender, scf.YieldOp)
            Builder.before(sender).op(
                check.TrackLanesOp,
                None,
                slot=edge,
                lanes=lanes,
                sources=self._slots([sender.operands[index]]),
                ends=ends and channel.receivers[0] in self.cycle,
            )
        for value in filter(self.slot_of.__contains__, channel.receivers):
            owner: Any = value.owner
            point = InsertPoint.after(op) if owner is op else InsertPoint.at_start(owner)
            where = {"slot": self.slot_of[value], "lanes": lanes}
            Builder(point, op.location).op(check.TrackLanesOp, None, sources=[edge], **where)


def _is_carried(value: SSAValue) -> bool:
    return isinstance(value.owner, (Block, *_LOOPS))


def _lanes(register: SSAValue) -> int:
    return vf.REGISTER_BYTES // vf.dtype_of(register).size
