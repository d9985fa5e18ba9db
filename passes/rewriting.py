"""The driver that passes share: rules looked up by op class, applied in one walk."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.rule_table import RuleTable

Replacement = SSAValue | Sequence[SSAValue] | None
"""The values that replace an op's results (none, to erase it), or None to keep the op."""


class Rewrites(RuleTable[Callable[[Any, Builder], Replacement]]):
    """Rules that take an op and a builder placed before it."""

    def apply(self, root: Operation) -> None:
        """Rewrites inner ops before outer ones, then revisits whatever a rule inserted."""
        for region in root.regions:
            for block in region.blocks:
                self._apply_to(block)

    def _apply_to(self, block: Block) -> None:
        op = block.first_op
        while op is not None:
            if op.regions:
                self.apply(op)
            previous = op.prev_op
            rule = self.find(type(op))
            replacement = rule(op, Builder.before(op)) if rule else None
            if replacement is None:
                op = op.next_op
            else:
                replace(op, replacement)
                op = previous.next_op if previous else block.first_op


def replace(op: Operation, values: SSAValue | Sequence[SSAValue] = ()) -> None:
    values = [values] if isinstance(values, SSAValue) else values
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()


def rebuild(op: Any, builder: Builder, **changes: Any) -> Sequence[SSAValue]:
    """Inserts a copy of a `vf` or `pl` op with some arguments of `Op.make` changed."""
    fields = {name: getattr(op, name) for name, _ in op.get_irdl_definition().operands}
    fields |= {
        name: value for name, value in op.properties.items() if name != "operandSegmentSizes"
    }
    return builder.op(type(op), **{"to": list(op.result_types), **fields, **changes}).results


def erase_dead_ops(root: Operation) -> None:
    """Erases unused ops that neither write nor fault."""
    for region in root.regions:
        for block in region.blocks:
            for op in reversed(block.ops):
                if op.regions:
                    erase_dead_ops(op)
                elif op.results and is_trivially_dead(op):
                    erase(op)
