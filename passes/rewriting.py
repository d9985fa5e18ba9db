"""The driver that passes share: rules looked up by op class, applied in one walk."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator, MemoryReadEffect, NoMemoryEffect

from pypto_mlir.dialects.builder import Builder

RuleT = TypeVar("RuleT", bound=Callable[..., Any])
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

Replacement = SSAValue | Sequence[SSAValue] | None
"""The values that replace an op's results (none, to erase it), or None to keep the op."""


class RuleTable(Generic[RuleT]):
    """Maps op classes, op families or op names to rules. The most specific entry wins."""

    def __init__(self) -> None:
        self._rules: dict[type[Operation] | str, Any] = {}
        self._resolved: dict[type[Operation], RuleT | None] = {}

    def on(self, *keys: type[Operation] | str) -> Callable[[FunctionT], FunctionT]:
        def register(rule: FunctionT) -> FunctionT:
            for key in self._rules.keys() & keys:
                name = key if isinstance(key, str) else key.__name__
                raise ValueError(f"{name} already has the rule {self._rules[key].__qualname__}")
            self._rules.update(dict.fromkeys(keys, rule))
            self._resolved.clear()
            return rule

        return register

    def find(self, cls: type[Operation]) -> RuleT | None:
        if cls not in self._resolved:
            keys = (key for key in (cls.name, *cls.__mro__) if key in self._rules)
            self._resolved[cls] = self._rules.get(next(keys, ""))
        return self._resolved[cls]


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


@cache
def _only_gives_results(cls: type[Operation]) -> bool:
    harmless = cls.get_trait(NoMemoryEffect) or cls.get_trait(MemoryReadEffect)
    return harmless is not None and cls.get_trait(IsTerminator) is None


def erase_dead_ops(root: Operation) -> None:
    """Erases unused ops that neither write nor fault."""
    for region in root.regions:
        for block in region.blocks:
            for op in reversed(block.ops):
                if op.regions:
                    erase_dead_ops(op)
                elif _only_gives_results(type(op)) and not any(r.first_use for r in op.results):
                    erase(op)
