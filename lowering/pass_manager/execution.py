"""Running one pass, on a module or on the ops that it is anchored on, and checking its result."""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.irdl import traits_def
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove, NoTerminator

from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.upstream import adopt_stock_ops
from pypto_mlir.dialects.verification import verify_module
from pypto_mlir.errors import CompileError, Diagnostic, PassInner, suggestion, summary_of
from pypto_mlir.lowering.driver import is_lowered
from pypto_mlir.lowering.pipeline import PASSES
from pypto_mlir.passes.registry import REWRITES

MODULE = ModuleOp.name
ANY_OP = "any"
"""The anchor that stands for every op that is isolated from above."""

FUNCTION_PASSES = [entry.name for entry in REWRITES if entry.is_local]
"""Our passes that look at one function at a time. The others need the whole module."""


class _SingleOpModule(ModuleOp):
    """A module around one op, since xDSL's passes take nothing but modules.

    It is no symbol table, so the op's symbols still resolve in the real module around it.
    """

    traits = traits_def(IsolatedFromAbove(), NoTerminator())


@dataclass(frozen=True)
class AnchoredPass(ModulePass):
    """A pass that runs on the ops that a path of op names leads to from the module."""

    name = "anchored"

    inner: ModulePass
    path: tuple[str, ...]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        targets: list[Operation] = [op]
        for anchor in self.path:
            targets = [child for parent in targets for child in _children(parent, anchor)]
            if not targets:
                _check_is_op(anchor, ctx)
        for target in targets:
            if isinstance(target, ModuleOp):
                self.inner.apply(ctx, target)
            else:
                self._apply_to(target, ctx)

    def _apply_to(self, op: Operation, context: Context) -> None:
        module = _SingleOpModule([])
        module.location = op.location
        Rewriter.insert_op(module, InsertPoint.before(op))
        op.detach()
        module.body.block.add_op(op)
        try:
            self.inner.apply(context, module)
            if [left.name for left in module.ops] != [op.name] or module.attributes:
                raise CompileError(_needs_module(self.inner, op.name), position_of(module))
        finally:
            Rewriter.inline_block(module.body.block, InsertPoint.before(module))
            Rewriter.erase_op(module)


def _children(parent: Operation, anchor: str) -> Iterator[Operation]:
    for op in (op for region in parent.regions for block in region.blocks for op in block.ops):
        is_isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
        if op.name == anchor and not is_isolated:
            raise CompileError(
                f"no pass can be anchored on '{anchor}', which is not isolated from above",
                position_of(op),
            )
        if is_isolated and anchor in (op.name, ANY_OP):
            yield op


def _check_is_op(anchor: str, context: Context) -> None:
    if anchor != ANY_OP and context.get_optional_op(anchor) is None:
        hint = suggestion(anchor, (op.name for op in context.loaded_ops))
        raise CompileError(f"a pipeline is anchored on the unknown op '{anchor}'{hint}")


def _needs_module(step: ModulePass, anchor: str) -> str:
    return f"the pass '{name_of(step)}' needs the whole module; take it out of '{anchor}(...)'"


def anchored(step: ModulePass, path: tuple[str, ...]) -> ModulePass:
    """The pass, made to run on the ops at the end of `path`. An empty path is the module."""
    if not path:
        return step
    if path[-1] != MODULE and not (is_external(step) or step.name in FUNCTION_PASSES):
        raise CompileError(_needs_module(step, path[-1]))
    return AnchoredPass(step, path)


def _without_anchor(step: ModulePass) -> ModulePass:
    return step.inner if isinstance(step, AnchoredPass) else step


def name_of(step: ModulePass) -> str:
    return getattr(_without_anchor(step), "name", type(step).__name__)


def is_external(step: ModulePass) -> bool:
    """Whether a pass is xDSL's, a plugin's or an embedder's, and not one of ours."""
    return PASSES.get(name_of(step)) is not type(_without_anchor(step))


def _failure(step: ModulePass, error: Exception) -> PassInner:
    """The error for a pass that raised, at the op that it blamed through `emit_error`, if any."""
    failure = PassInner(f"the pass '{name_of(step)}' failed: {summary_of(error)}")
    # xDSL keeps the op and the message only inside a printout of the whole module.
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is Operation.emit_error.__code__:
            op, message = frame.f_locals["self"], frame.f_locals["message"]
            failure.position = position_of(op)
            is_new = not str(error) or str(error) not in message
            failure.notes = [f"note: {message}"] if is_new else []
    return failure


def run_pass(
    step: ModulePass, context: Context, module: ModuleOp, *, verify: bool | None = None
) -> None:
    """Changes a verified module in place. By default only external passes are verified."""
    facts = dict(module.attributes) if is_lowered(module) else None
    if facts and not is_external(step):
        return  # Our passes have nothing left to do, and would bring `pl` ops back.
    try:
        step.apply(context, module)
    except Diagnostic:
        raise
    except Exception as error:
        raise _failure(step, error) from error
    if verify is None:
        verify = is_external(step)
    if verify:
        try:
            verify_module(module)
            if facts and not (is_lowered(module) and facts.items() <= module.attributes.items()):
                raise CompileError(
                    "a lowered module must keep its attributes and hold only 'llvm.func'"
                )
        except CompileError as error:
            error.notes.append(f"note: the pass '{name_of(step)}' made this IR")
            raise
    if is_external(step):
        adopt_stock_ops(module)
