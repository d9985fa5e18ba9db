"""The race detector's clients of the instrumentation layer, which `check-races` subscribes."""

from typing import Any

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.check import ClientName
from pypto_mlir.lowering.checks.arena import ArenaHooks
from pypto_mlir.lowering.checks.races import (
    accesses,
    atomics,
    happens_before,
    phases,
    twins,
)
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.instrumentation import Access, Client
from pypto_mlir.lowering.native.hooks import Hooks


class _OneThread(Hooks):
    """All blocks share the detector's state, so one thread runs them."""

    is_serial = True


DETECTOR = (ArenaHooks, _OneThread)


class _Races(Client, name=ClientName.RACES):
    REQUIRES = DETECTOR

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        is_staged = isinstance(access.op, pl.InitOutputOp) and not access.op.direct
        (accesses.record_staged_fill if is_staged else accesses.record_access)(cx, access)

    def after_access(self, cx: FunctionContext, access: Access) -> None:
        accesses.finish_access(cx, access)

    def before_sync(self, cx: FunctionContext, op: Any) -> None:
        if rule := happens_before.before.find(type(op)):
            rule(cx, op)

    def after_sync(self, cx: FunctionContext, op: Any) -> None:
        if rule := happens_before.after.find(type(op)):
            rule(cx, op)

    def before_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, pl.SsbufOp):
            accesses.record_ssbuf(cx, op)
        elif isinstance(op, check.CloseLogOp):
            accesses.record_log(cx, cx.lowered[op.log].log.ptr, op.opener.sites.data)
        elif isinstance(op, check.StageEventOp):
            happens_before.pass_stage_event(cx, op)


class _Phases(Client, name=ClientName.PHASES):
    REQUIRES = DETECTOR

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        phases.await_flags(cx, access)

    def after_access(self, cx: FunctionContext, access: Access) -> None:
        phases.update_flags(cx, access)


class _Atomics(Client, name=ClientName.ATOMICS):
    REQUIRES = DETECTOR
    keeps_blocks_alive = True  # A clock covers only the cores that are alive together.

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        atomics.observe(cx, access.op)

    def after_access(self, cx: FunctionContext, access: Access) -> None:
        atomics.publish(cx, access.op)


class _Twins(Client, name=ClientName.TWINS):
    REQUIRES = DETECTOR

    def begin_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        twins.declare(cx)


class _SetFlags(Client, name=ClientName.SET_FLAGS):
    REQUIRES = DETECTOR

    def end_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        happens_before.report_set_flags(cx)


class _HeldMutexes(Client, name=ClientName.HELD_MUTEXES):
    REQUIRES = DETECTOR

    def end_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        happens_before.report_held_mutexes(cx)
