"""`check-upgrade`: instrumented input, made fit to go through the pipeline again."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, SSAValues
from xdsl.passes import ModulePass

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.instrumentation import subscribe, unsubscribe
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.checks.extents import CheckExtentsPass
from pypto_mlir.passes.checks.races import CheckRacesPass
from pypto_mlir.passes.rewriting import erase


@dataclass(frozen=True)
class CheckUpgradePass(ModulePass):
    """Turn the instrumentation that comes with the input into subscriptions, which no pass breaks.

    The markers `check.access`, `extent`, `before`, `after` and `finish` give way to the passes that
    they ask for, and `check.constant` is dropped. Shadows mirror the ops, so they are erased, and
    the kernel asks for `check.undefined` instead. `check-undefined` or the conversion then derives
    them again.
    """

    name = "check-upgrade"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = ops_of_type(op, check.CheckOp)
        markers = [inner for inner in ops if isinstance(inner, check.MarkerOp)]
        for marker in markers:
            erase(marker)
        if any(isinstance(inner, check.FollowOp) for inner in ops):
            for function in op.ops:
                if isinstance(function, pl.FunctionOp):
                    _erase_shadows(function)
        if any(isinstance(marker, check.ExtentOp) for marker in markers):
            CheckExtentsPass().apply(ctx, op)
        if any(not isinstance(marker, check.ExtentOp | check.ConstantOp) for marker in markers):
            CheckRacesPass().apply(ctx, op)


def _is_shadow(value: SSAValue) -> bool:
    return isinstance(value.type, check.ShadowType)


def _erase_shadows(function: Operation) -> None:
    for op in ops_in(function):
        unsubscribe(op, ClientName.UNDEFINED)
        makes_shadow = not op.regions and any(map(_is_shadow, op.results))
        if makes_shadow or isinstance(op, check.FollowOp | check.UseOp):
            erase(op)
        else:
            op.operands = [value for value in op.operands if not _is_shadow(value)]
            op.results = SSAValues(tuple(value for value in op.results if not _is_shadow(value)))
    for block in function.walk_blocks():
        for argument in filter(_is_shadow, block.args):
            block.erase_arg(argument)
    if isinstance(function, pl.KernelOp):
        subscribe(function, ClientName.UNDEFINED)
