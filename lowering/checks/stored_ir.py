"""Checks that came with the input, and have not met their passes in this pipeline."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from pypto_mlir.dialects import check, simt
from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.instrumentation import clients_of
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.lowering.instrumentation.subscribing import undo_elision
from pypto_mlir.passes.analysis.steering import is_value_trap
from pypto_mlir.passes.checks.undefined import CheckUndefinedPass
from pypto_mlir.passes.checks.upgrade import CheckUpgradePass
from pypto_mlir.passes.pl.hints import drop_hints


def finish_instrumenting(ctx: Context, module: ModuleOp) -> None:
    """Readies the checks that came with the input for lowering, whichever passes have run since."""
    own_ops = ops_of_type(module, check.CheckOp)
    if not all(map(is_value_trap, own_ops)):
        undo_elision(module)
    if any(map(_is_outdated, own_ops)):
        CheckUpgradePass().apply(ctx, module)
    if _wants_shadows(module) and not check.holds(module, check.FollowOp):
        drop_hints(module)  # Some refer to values by their positions, which shadows change.
        CheckUndefinedPass().apply(ctx, module)


def _wants_shadows(module: ModuleOp) -> bool:
    """Whether a kernel asks for them, or threads that read what its other ops may write."""
    if any(ClientName.UNDEFINED in clients_of(op) for op in module.ops):
        return True
    functions = (op for op in module.ops if isinstance(op, simt.FuncOp))
    has_origins = any(check.holds(function, check.OriginOp) for function in functions)
    return has_origins and any(map(check.is_followed, ops_in(module)))


def _is_outdated(op: Operation) -> bool:
    if isinstance(op, check.FollowOp):
        return ClientName.UNDEFINED not in clients_of(op.subject)
    return isinstance(op, check.MarkerOp)
