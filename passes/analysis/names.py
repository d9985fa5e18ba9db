"""The names that a kernel's author has given to values."""

from xdsl.ir import Operation, SSAValue


def name_of(value: SSAValue) -> str:
    """The variable that holds a tile or a tensor, or else that of what it is taken from."""
    while not value.name_hint:
        owner = value.owner
        if not isinstance(owner, Operation) or owner.regions or not owner.operands:
            return ""
        value = owner.operands[1 if owner.name == "arith.select" else 0]
    return value.name_hint
