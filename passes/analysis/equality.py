"""Value equality without `cse`: the same short expression, written twice."""

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from pypto_mlir.dialects.effects import effects_of


def is_pure(op: Operation) -> bool:
    return not (op.regions or op.has_trait(IsTerminator) or effects_of(op))


def are_equal(lhs: SSAValue, rhs: SSAValue, depth: int = 8) -> bool:
    """Whether two values are the same function of the same values."""
    first, second = lhs.owner, rhs.owner
    return lhs is rhs or (
        depth > 0
        and isinstance(first, Operation)
        and isinstance(second, Operation)
        and (first.name, first.properties, lhs.type) == (second.name, second.properties, rhs.type)
        and is_pure(first)
        and len(first.results) == 1
        and len(first.operands) == len(second.operands)
        and all(
            are_equal(*pair, depth - 1)
            for pair in zip(first.operands, second.operands, strict=True)
        )
    )
