"""The turns of the schedule, and the position that the running code has in the serial order.

A position is a task and a step of it. Stage `s` is step `2s + 1`, and the code before it step `2s`.
What follows the last stage counts as step 0 of the next task.
"""

from functools import reduce
from typing import Any

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.native.scheduler import wait_until

STEP_BITS = (2 * pl.MAX_STAGES + 2).bit_length()
_FAR_BACK = 1 << 32
_CUBE_CORE, _VECTOR_CORES = (0,), tuple(abi.VECTOR_CORE_OFFSETS)
_TRIP_BYTES = len(check.KERNEL_LEVELS) * abi.WORD_BYTES


_UNSCHEDULED = Problem(
    "pipeline",
    "this kernel's stages are checked in source order and not in the device's, so a missing event "
    "or a ring that is too short goes unseen",
    "let a field that a stage writes be read only by that stage and later ones, and make arrays "
    "outside the loop",
    "warning",
)


@rules.on(check.UnscheduledOp)
def _unscheduled(cx: FunctionContext, op: check.UnscheduledOp) -> None:
    report(cx, _UNSCHEDULED, here=place(cx, name="pl.pipeline.stage"))


def _trip_history(cx: FunctionContext) -> Val:
    """The trip counters of the last beats, so that a finding names the iteration of its task."""
    if _trip_history not in cx.extensions:
        cx.extensions[_trip_history] = cx.stack((pl.MAX_DELAY + 1) * _TRIP_BYTES)
    return cx.extensions[_trip_history]


def _trips_in(history: Val, beat: Val) -> Val:
    return history.at((beat & pl.MAX_DELAY) * _TRIP_BYTES)


@rules.on(check.BeginStageOp)
def _begin_stage(cx: FunctionContext, op: check.BeginStageOp) -> None:
    _enter(cx, _trip_history(cx), op.number.data, op.delay.data)
    _wait(cx, op)


def _wait(cx: FunctionContext, op: check.ScheduleOp) -> None:
    if op.after is not None and cx.schedule.cores_per_block > 1:
        site = _waiting(cx, "stage {0}")
        beats_ago = max(-_FAR_BACK, min(op.beats_ago.data, _FAR_BACK))
        stage = op.after.data % pl.MAX_STAGES
        others = _VECTOR_CORES if cx.core_kind is Core.CUBE else _CUBE_CORE
        _await_turn(cx, site, stage, beats_ago, offsets=others)


def _waiting(cx: FunctionContext, what: str) -> Val:
    return cx.site(f"{cx.core_kind.name.lower()} core {{1}} waits for its block to end {what}")


@support("noinline", shared=True)
def _enter(cx: FunctionContext, history: Val, stage: Val, delay: Val) -> None:
    state, beat = cx.state.pipeline, cx.state.pipeline.beat.load()
    position = ((beat - delay) << STEP_BITS) + 2 * stage + 1
    state.assign(progress=(beat << STEP_BITS) + stage, position=position, delay=delay)
    trips = cx.state.checks.trips.ptr
    cx.copy(_trips_in(history, beat), trips, _TRIP_BYTES)
    cx.copy(trips, _trips_in(history, beat - delay), _TRIP_BYTES)


@support("noinline", shared=True)
def _await_turn(
    cx: FunctionContext, site: Val, stage: Val, beats_ago: Val, *, offsets: tuple[int, ...]
) -> None:
    turn = ((cx.state.pipeline.beat.load() - beats_ago) << STEP_BITS) + stage
    others = [abi.Core(cx.header.block.load().at(offset)).state.pipeline for offset in offsets]

    def has_ended() -> Val:
        return reduce(Val.smin, (other.progress.load() for other in others)) > turn

    wait_until(cx, has_ended, site, stage)


@rules.on(check.EndStageOp)
def _end_stage(cx: FunctionContext, op: check.EndStageOp) -> None:
    _restore_trips(cx, _trip_history(cx))
    # What the core does next is to work out the arguments of its next stage.
    _leave(cx, 0, op.number.data + 1, 2 * (op.number.data + 2))
    _wait(cx, op)


@support("noinline", shared=True)
def _restore_trips(cx: FunctionContext, history: Val) -> None:
    saved = _trips_in(history, cx.state.pipeline.beat.load())
    cx.copy(cx.state.checks.trips.ptr, saved, _TRIP_BYTES)


@rules.on(check.EndBeatOp)
def _end_beat(cx: FunctionContext, op: check.EndBeatOp) -> None:
    _leave(cx, 1, 0, 0)
    _wait(cx, op)
    if op.after is None and not op.delay.data and cx.schedule.cores_per_block > 1:
        # Whatever a core did ahead of the others after the loop would pile up in the log.
        site = _waiting(cx, "a pipelined loop")
        _await_turn(cx, site, pl.MAX_STAGES, 1, offsets=_CUBE_CORE + _VECTOR_CORES)


@support("noinline", shared=True)
def _leave(cx: FunctionContext, beats: Val, stage: Val, step: Val) -> None:
    state = cx.state.pipeline
    beat = state.beat.load() + beats
    start = beat << STEP_BITS
    state.assign(beat=beat, progress=start + stage, position=start + step, delay=0)


@rules.on(check.StageEventOp, check.DescriptorOp, check.SlotTakenOp, check.VariableAccessOp)
def _observed_only(cx: FunctionContext, op: check.CheckOp, *_: Any) -> None:
    """These are there for the clients that `check-races` subscribes."""
