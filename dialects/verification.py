"""Verifying IR as MLIR does, and reporting the first broken rule at its source position."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.errors import CompileError, InvalidArgument, InvalidType


def verify_module(module: ModuleOp) -> None:
    """Raises `CompileError` unless every op is valid and every value dominates its uses."""
    with deep_recursion():
        _verify_tree(module, set())


def as_compile_error(error: Exception, op: Operation) -> CompileError:
    if isinstance(error, Violation):
        return error.category(str(error), position_of(error.op) or position_of(op))
    if isinstance(error, VerifyException):
        # A declarative constraint failed: its text names no op, and may run over several lines.
        reason = " ".join(str(error).split())
        return InvalidType(f"'{op.name}' is malformed: {reason}", position_of(op))
    return CompileError(f"'{op.name}' is malformed", position_of(op))


def _verify_tree(op: Operation, visible: set[SSAValue]) -> None:
    try:
        _verify_structure(op, visible)
        op.verify_()
    except Exception as error:  # Upstream verifiers also index and assert their way out.
        if not isinstance(error, Violation):
            # xDSL blames an op for some faults inside it. Those have a better place and message.
            _verify_regions(op, visible)
        raise as_compile_error(error, op) from None
    _verify_regions(op, visible)


def _verify_regions(op: Operation, visible: set[SSAValue]) -> None:
    if isinstance(op, ModuleOp):
        _verify_symbols(op)
    if op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
        visible = set()
    for region in op.regions:
        defined: list[SSAValue] = []
        for block in region.blocks:
            defined += block.args
            visible.update(block.args)
            for inner in block.ops:
                _verify_tree(inner, visible)
                defined += inner.results
                visible.update(inner.results)
        visible.difference_update(defined)


def _verify_symbols(module: ModuleOp) -> None:
    first: dict[Attribute, Operation] = {}
    for op in (op for block in module.body.blocks for op in block.ops):
        name = op.get_attr_or_prop("sym_name")
        if isinstance(name, StringAttr) and first.setdefault(name, op) is not op:
            raise InvalidArgument(
                f"@{name.data} is already defined; rename one of them", position_of(op)
            )


def _verify_structure(op: Operation, visible: set[SSAValue]) -> None:
    for index, operand in enumerate(op.operands):
        if operand not in visible:
            raise Violation(f"operand {index} of '{op.name}' is not defined before this use")
    if op.next_op and op.has_trait(IsTerminator, value_if_unregistered=False):
        raise Violation(f"'{op.name}' must be the last op of its block")
    if op.regions and not op.has_trait(NoTerminator):
        for block in (block for region in op.regions for block in region.blocks):
            if block.last_op is None or not block.last_op.has_trait(IsTerminator):
                raise Violation(f"a block of '{op.name}' does not end with a terminator")
