"""`check-pipelines`: software pipelining, with the delays and the events of the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.checks.pipelines.arguments import (
    Arguments,
    ShiftRegister,
    classify_arguments,
    copy_field,
    watch_variables,
)
from pypto_mlir.passes.checks.pipelines.descriptors import watch_cursors, watch_descriptors
from pypto_mlir.passes.checks.pipelines.nests import (
    Nest,
    NoSchedule,
    Pipeline,
    pipelines_of,
    turn_awaited,
)
from pypto_mlir.passes.rewriting import erase


@dataclass(frozen=True)
class CheckPipelinesPass(ModulePass):
    """Run the stages of pipelined loops in the device's order, with its events and no barriers.

    The arguments of a stage with a delay wait in cells, and a copy of the stage after the loop
    finishes the last tasks. The cores take their turns in the order of the schedule, but only a
    `pl.await_stage` becomes a happens-before edge. Valid shapes, strides, cursors and arrays that
    stages share are marked, so that `check-races` can compare what each read sees with the serial
    order.

    A kernel keeps its barriers and that order if the device's is not known: if its stages do not
    alternate between the cores in one block of a `pl.for`, if what a delayed stage writes to a
    struct has to reach code of a shorter delay, or if it takes an array that each task makes anew.
    It then gets a `check.unscheduled`. Run it after `pl-auto-mutex` and before
    `pl-structure-control`.
    """

    name = "check-pipelines"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp) and ops_of_type(kernel, pl.StageOp):
                _schedule(kernel)


def _schedule(kernel: pl.KernelOp) -> None:
    flow = ValueFlow(ops_in(kernel))
    for op in ops_of_type(kernel, pl.StructAtOp):
        flow.connect([op.array], op.results)
    try:
        pipelines = pipelines_of(kernel)
        nests = [nest for pipeline in pipelines for nest in pipeline.nests]
        arguments = {
            nest.root: classify_arguments(section, nest, flow)
            for section, nest in product(kernel.body.block.ops, nests)
            if section.is_ancestor(nest.root)
        }
    except NoSchedule as refusal:
        if not check.holds(kernel, check.UnscheduledOp):
            first = ops_of_type(kernel, pl.StageOp)[0]
            location = (refusal.cause or first).location
            Builder(InsertPoint.before(first), location).op(check.UnscheduledOp)
        return
    for barrier in ops_of_type(kernel, pl.SyncBlockOp):
        erase(barrier)
    for section in kernel.body.block.ops:
        if own := [nest for nest in nests if section.is_ancestor(nest.root)]:
            watch_descriptors(section, own)
            watch_cursors(section, own)
            shared = (origin for nest in own for origin in arguments[nest.root].shared)
            watch_variables(section, flow.receivers(shared))
    events = {op: number for number, op in enumerate(ops_of_type(kernel, pl.AwaitStageOp))}
    for pipeline in pipelines:
        waits = _waits(pipeline)
        for stage in pipeline.stages:
            for event in ops_of_type(stage, pl.AwaitStageOp):
                _add_edge(event, events[event], pipeline.stages[event.number.data])
        for nest in pipeline.nests:
            _Skewing(nest, pipeline.stages[-1].delay.data, waits, arguments[nest.root]).apply()
        for stage in pipeline.stages:
            Rewriter.inline_block(stage.body.block, InsertPoint.before(stage))
            erase(stage)


def _add_edge(event: pl.AwaitStageOp, number: int, setter: pl.StageOp) -> None:
    end = Builder(InsertPoint.at_end(setter.body.block), setter.location)
    end.op(check.SetEventOp, event=number, pipe=event.set_pipe)
    Builder.before(event).op(check.WaitEventOp, event=number, pipe=event.wait_pipe, lag=event.lag)
    erase(event)


def _waits(pipeline: Pipeline) -> dict[pl.StageOp | None, dict[str, int]]:
    """What each stage, and under None the end of a beat, lets the other kind of core pass first.

    In lockstep, a kernel that lacks an event still shows only that mistake. But one that waits for
    events of its own may need a core to run ahead, so there a stage waits only where it must.
    """
    stages, turns = pipeline.stages, dict[pl.StageOp | None, tuple[int, int]]()
    if any(ops_of_type(nest.root, pl.WaitCrossCoreOp) for nest in pipeline.nests):
        for stage in stages:
            if events := ops_of_type(stage, pl.AwaitStageOp):
                turns[stage] = max(turn_awaited(event, stages) for event in events)
    else:
        turns.update((stage, (0, max(k - 1, 0))) for k, stage in enumerate(stages))
        turns[None] = -1, len(stages) - 1
    return {key: {"after": after, "beats_ago": -beat} for key, (beat, after) in turns.items()}


@dataclass
class _Skewing:
    """Delays the stages of one nest."""

    nest: Nest
    longest_delay: int
    waits: dict[pl.StageOp | None, dict[str, int]]
    arguments: Arguments

    def apply(self) -> None:
        root, stages = self.nest.root, self.nest.stages
        start = Builder.before(root)
        true, false = (start.constant(truth, i1) for truth in (1, 0))
        has_task = ShiftRegister(start, true, stages[-1].delay.data, copies=False)
        queues, copies = (
            {value: ShiftRegister(start, value, n, copies=is_copy) for value, n in delays.items()}
            for is_copy, delays in ((False, self.arguments.queued), (True, self.arguments.copied))
        )
        registers = [*queues.items(), *copies.items()]
        delayed = [stage for stage in stages if stage.delay.data]

        def run_delayed(builder: Builder, stage: pl.StageOp) -> None:
            delay = stage.delay.data
            with builder.at(builder.branch(has_task.read(builder, delay))[0]):
                lengthy = (item for item in registers if len(item[1].places) >= delay)
                values = {value: register.read(builder, delay) for value, register in lengthy}
                owned = [
                    (queues[struct].read(builder, delay), values[struct], field)
                    for struct, field in self.arguments.owned.get(delay, ())
                ]
                for original, own_copy, field in owned:
                    copy_field(builder, own_copy, original, field)
                copy = builder.insert(stage.clone(values))
                for original, own_copy, field in owned:
                    copy_field(builder, original, own_copy, field)
            Rewriter.inline_block(copy.body.block, InsertPoint.before(copy))
            erase(copy)

        def end_beat(builder: Builder, *, drains: bool) -> None:
            if delayed:
                has_task.shift(builder, false if drains else true)
            for value, register in registers:
                register.shift(builder, None if drains else value)
            builder.op(check.EndBeatOp, delay=self.longest_delay, **self.waits.get(None, {}))

        for stage in stages:
            with self._turn(stage, Builder.before(stage), InsertPoint.after(stage)) as builder:
                if stage in delayed:
                    run_delayed(builder, stage)
            if stage is stages[-1]:
                end_beat(builder, drains=False)
        after = Builder(InsertPoint.after(root), root.location)
        if self.longest_delay:
            drain = after.point
            # It nests as deep as the loop, so that the stages' own loops keep their trip counters.
            for trips in [self.longest_delay] + [1] * (self.nest.depth - 1):
                builder = Builder(drain, root.location)
                bounds = [builder.constant(bound) for bound in (0, trips, 1)]
                drain = InsertPoint.at_end(builder.insert(pl.ForOp.over(bounds)).body.block)
            for stage in delayed:
                with self._turn(stage, Builder(drain, stage.location), drain) as builder:
                    run_delayed(builder, stage)
            end_beat(Builder(drain, root.location), drains=True)
        after.op(check.EndBeatOp, delay=0)
        if self.nest.repeats:  # The two loops are taken to be parted both ways round.
            after.op(pl.SyncBlockOp)
        for op in [op for stage in delayed for op in stage.body.block.ops]:
            erase(op)

    @contextmanager
    def _turn(self, stage: pl.StageOp, builder: Builder, end: InsertPoint) -> Iterator[Builder]:
        """Surrounds a stage, and leaves the builder after it."""
        numbers = {"number": stage.number, "delay": stage.delay}
        builder.op(check.BeginStageOp, **numbers, **self.waits.get(stage, {}))
        builder.point = end
        yield builder
        builder.op(check.EndStageOp, number=stage.number)
