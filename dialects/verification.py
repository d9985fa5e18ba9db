"""Verifying IR as MLIR does, and reporting the first broken rule at its source position."""

import io
from collections.abc import Sequence
from contextlib import suppress

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, i1
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.limits import MAX_REGION_DEPTH, deep_recursion
from pypto_mlir.dialects.locations import position_in, position_of
from pypto_mlir.errors import CompileError, InvalidArgument, InvalidType

_MAX_DEPTH = 3 * MAX_REGION_DEPTH


def verify_module(module: ModuleOp) -> None:
    """Raises `CompileError` unless every op is valid and every value dominates its uses."""
    with deep_recursion():
        _verify_depth(module)
        _verify_tree(module, set())


def is_valid(module: ModuleOp) -> bool:
    try:
        verify_module(module)
    except CompileError:
        return False
    return True


def _verify_depth(module: ModuleOp) -> None:
    """Limits the nesting of IR that no parser has seen, with room for what passes add to it."""
    level: list[Operation] = [module]
    for _ in range(_MAX_DEPTH + 1):
        blocks = [block for op in level for region in op.regions for block in region.blocks]
        level = [op for block in blocks for op in block.ops if op.regions]
    if level:
        raise CompileError(
            f"regions may nest at most {MAX_REGION_DEPTH} deep", position_of(level[0])
        )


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
        _verify_edges(op)
    except Exception as error:  # Upstream verifiers also index and assert their way out.
        if not isinstance(error, Violation):
            # xDSL blames an op for some faults inside it. Those have a better place and message.
            _verify_regions(op, visible)
        raise _with_op_shown(
            as_compile_error(error, op), getattr(error, "op", None) or op
        ) from None
    _verify_regions(op, visible)


def _with_op_shown(error: CompileError, op: Operation) -> CompileError:
    """The error, with the op's text as a note if the op has no line to point at."""
    if position_in(op.location) is None and not op.regions:
        with suppress(Exception):
            Printer(text := io.StringIO(), print_generic_format=True).print_op(op)
            error.notes.append(f"note: see current operation: {text.getvalue()}")
    return error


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
    blocks = (block for region in module.regions for block in region.blocks)
    for op in (op for block in blocks for op in block.ops):
        name = op.get_attr_or_prop("sym_name")
        if isinstance(name, StringAttr) and first.setdefault(name, op) is not op:
            raise InvalidArgument(
                f"@{name.data} is already defined; rename one of them", position_of(op)
            )


def _verify_edges(op: Operation) -> None:
    """Compares what the regions of `scf.if` and `scf.while` pass on and receive. xDSL does not."""
    if isinstance(op, scf.IfOp):
        if op.results and not op.false_region.blocks:
            raise Violation("an 'scf.if' with results needs an else region")
        for block in (block for region in op.regions for block in region.blocks):
            if block.args:
                raise Violation("the regions of 'scf.if' take no arguments")
            _verify_edge(block, scf.YieldOp, op.result_types)
    elif isinstance(op, scf.WhileOp):
        before, after = op.before_region.block, op.after_region.block
        _verify_edge(before, scf.ConditionOp, (i1, *op.result_types))
        _verify_edge(after, scf.YieldOp, before.arg_types)
    elif isinstance(op, ModuleOp) and op.body.block.args:
        raise Violation("a module takes no block arguments")


def _verify_edge(block: Block, cls: type[Operation], expected: Sequence[Attribute]) -> None:
    end = block.last_op
    if not isinstance(end, cls) or tuple(end.operand_types) != tuple(expected):
        types = ", ".join(map(str, expected))
        violation = Violation(f"this region must end with '{cls.name}' of ({types})", InvalidType)
        violation.op = end
        raise violation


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
