"""The events that the device's compiler adds for shared groups, and the stages that carry them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd
from typing import NamedTuple

from xdsl.dialects.builtin import IntAttr
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.frontend.pipelines.outline import Outline, SharedGroup, StageCall
from pypto_mlir.frontend.pipelines.schedule import Handover, PipelinedLoop, Stage, uses_of

_Pipes = dict[StageCall | None, set[pl.PipeType]]
"""The pipes with which each stage touches some bytes."""


class _Ring(NamedTuple):
    """The bytes of a tile group's slots, on one kind of core."""

    space: pl.MemorySpace
    slots: list[range]

    @staticmethod
    def of(op: pl.MakeTileGroupOp) -> "_Ring":
        spec = pl.tile_type_of(op.result).data
        slots = [range(address.data, address.data + spec.footprint) for address in op.addrs]
        return _Ring(spec.target_memory, slots)

    def lags(self, other: "_Ring") -> set[int]:
        """The lags at which a task's slot shares a byte with the other's for the task so far back.

        They repeat with the `period`.
        """
        pairs = product(enumerate(self.slots), enumerate(other.slots))
        return {
            (i - j) % self.period(other)
            for (i, one), (j, two) in (pairs if self.space is other.space else ())
            if max(one.start, two.start) < min(one.stop, two.stop)
        }

    def period(self, other: "_Ring") -> int:
        return gcd(len(self.slots), len(other.slots))


class _User(NamedTuple):
    """A stage, and how it touches a group."""

    stage: Stage
    pipes: set[pl.PipeType]


class _Event(NamedTuple):
    waiter: int
    setter: int
    lag: int
    set_pipe: str
    wait_pipe: str


def _events(waiter: _User, setter: _User, lag: int) -> Iterator[_Event]:
    for set_pipe, wait_pipe in product(setter.pipes, waiter.pipes):
        yield _Event(waiter.stage.number, setter.stage.number, lag, set_pipe.name, wait_pipe.name)


def _pipes(outline: Outline, group: SharedGroup | pl.MakeTileGroupOp) -> _Pipes:
    pipes = defaultdict[StageCall | None, set[pl.PipeType]](set)
    for op in uses_of(group.values if isinstance(group, SharedGroup) else group.results):
        if isinstance(op, pl.PipedOp):
            pipes[outline.call_around(position_of(op))].add(op.runs_on)
    return pipes


def _overlap_events(
    group: SharedGroup, earlier: tuple[_User, _Ring], later: tuple[_User, _Ring]
) -> Iterator[_Event]:
    """Orders two stages whose groups overlap. Each follows the other's last turn at its bytes."""
    (producer, written), (consumer, read) = earlier, later
    lead, period = consumer.stage.delay - producer.stage.delay, written.period(read)
    if "fwd_ids" in group.ids:
        for lag in read.lags(written):
            yield from _events(consumer, producer, (lag + lead) % period - lead)
    if "bwd_ids" in group.ids:
        nearest = min((lag - lead - 1) % period for lag in written.lags(read))
        yield from _events(producer, consumer, lead + 1 + nearest)


def _events_of(
    handover: Handover, loop: PipelinedLoop, outline: Outline, rings: Sequence[pl.MakeTileGroupOp]
) -> Iterator[_Event]:
    group, maker = handover.group, handover.group.values[0].owner
    own_pipes = _pipes(outline, group)
    ends = producer, consumer = [_User(s, own_pipes[s.call]) for s in handover.stages]
    others: list[tuple[_User, _Ring]] = []
    if isinstance(maker, pl.MakeTileGroupOp):
        ring = _Ring.of(maker)
        for op in rings:
            if op.result not in group.values and ring.lags(_Ring.of(op)):
                pipes = _pipes(outline, op)
                others += [(_User(stage, pipes[stage.call]), _Ring.of(op)) for stage in loop.stages]
        for end, (other, _) in product(ends, others):
            if other.stage == end.stage:
                end.pipes.update(other.pipes)
        for end, (other, other_ring) in product(ends, others):
            if other.stage not in handover.stages and other.stage.call.core != end.stage.call.core:
                pair = sorted(
                    [(end, ring), (other, other_ring)], key=lambda one: one[0].stage.number
                )
                yield from _overlap_events(group, *pair)
    if "fwd_ids" in group.ids:
        yield from _events(consumer, producer, 0)
    if "bwd_ids" in group.ids:
        yield from _events(producer, consumer, handover.slots)


def describe(outline: Outline, kernel: pl.KernelOp, loops: Sequence[PipelinedLoop]) -> None:
    """Makes a `pl.stage` of each call in these loops, and plain code of all others."""
    rings = ops_of_type(kernel, pl.MakeTileGroupOp)
    for index, loop in enumerate(loops):
        events = {
            event for one in loop.handovers for event in _events_of(one, loop, outline, rings)
        }
        for stage in loop.stages:
            (body,) = outline.bodies.pop(stage.call.position)
            numbers = {"loop": index, "number": stage.number, "delay": stage.delay}
            op = pl.StageOp.create(
                properties={name: IntAttr(value) for name, value in numbers.items()},
                regions=[body.detach_region(0)],
            )
            Builder.before(body).insert(op)
            body.detach()
            start = Builder(InsertPoint.at_start(op.body.block), op.location)
            for event in sorted(event for event in events if event.waiter == stage.number):
                start.op(
                    pl.AwaitStageOp,
                    number=event.setter,
                    lag=event.lag,
                    set_pipe=pl.PipeType[event.set_pipe],
                    wait_pipe=pl.PipeType[event.wait_pipe],
                )
    for bodies in outline.bodies.values():
        for body in bodies:
            Rewriter.inline_block(body.body.block, InsertPoint.before(body))
            body.detach()
