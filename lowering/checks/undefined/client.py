"""The undefined-data check as a client of the instrumentation layer."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import Operation

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering.checks.undefined import (
    origins,
    pl_ops,
    scalars,
    shadow_memory,
    threads,
    variables,
    vf_memory,
)
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.instrumentation import Access, Client, RegisterAccess
from pypto_mlir.lowering.native.hooks import BlockCore


class _Follows(dict[Operation, check.FollowOp]):
    """The `check.follow` of each op of a function."""


@rules.on(check.FollowOp)
def _follow(cx: FunctionContext, follow: check.FollowOp, _: list[Val]) -> list[Val]:
    """Leaves the work, and the true results, to the subject's event, after that of other checks."""
    cx.extension(_Follows)[follow.subject] = follow
    return [cx.constant(0)] * len(follow.outputs)


def _with_shadows(
    cx: FunctionContext, op: Any, rule: Callable[[list[Val]], list[Val] | None]
) -> None:
    """Runs a rule from the shadows of an op's operands to those of its results."""
    if (follow := cx.extension(_Follows).get(op)) is None:
        raise NotSupported(f"this '{op.name}' has no 'check.follow'; run check-undefined")
    results = rule([cx.lowered[shadow] for shadow in follow.shadows])
    cx.lowered.update(zip(follow.outputs, results or (), strict=True))


class _Undefined(Client, threads.ThreadShadows, name=check.ClientName.UNDEFINED):
    is_serial = True  # Origin ids are shared out in the order in which blocks need them.
    bytes_per_core = shadow_memory.Shadow.SIZE

    def __init__(self) -> None:
        self.follows_ssbuf = False

    def begin_launch(self, cx: FunctionContext) -> None:
        origins.begin_launch(cx)

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        core.header.state.checks.shadow.store(core.memory)
        shadow_memory.begin_block(cx, core.memory, is_cube=core.kind is Core.CUBE)
        if self.follows_ssbuf:
            variables.begin_block(cx, core.memory)

    def end_block(self, cx: FunctionContext, core: BlockCore) -> None:
        origins.report_unused(cx)

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        is_scalar = isinstance(access.op, pl.ElementOp | pl.InitOutputOp)
        follow = scalars.follow if is_scalar else pl_ops.follow
        _with_shadows(cx, access.op, lambda shadows: follow(cx, access, shadows))

    def after_access(self, cx: FunctionContext, access: Access) -> None:
        if isinstance(access.op, pl.GatherCompareOp):
            pl_ops.define_hits(cx, access)

    def before_register_access(self, cx: FunctionContext, access: RegisterAccess) -> None:
        _with_shadows(cx, access.op, lambda shadows: vf_memory.follow(cx, access.op, shadows))

    def before_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, vf.TallyCountOp):
            _with_shadows(cx, op, lambda shadows: vf_memory.follow(cx, op, shadows))
        elif isinstance(op, check.VARIABLE_OPS):
            self.follows_ssbuf |= isinstance(op, pl.SsbufOp)
            _with_shadows(cx, op, lambda shadows: variables.follow(cx, op, shadows))
