"""What the user calls a value."""

from xdsl.ir import Operation, SSAValue


def name_of(value: SSAValue) -> str:
    """The variable that holds a tile or a tensor, or else that of what it is taken from."""
    while not value.name_hint:
        owner = value.owner
        if not isinstance(owner, Operation) or owner.regions or not owner.operands:
            return ""
        value = owner.operands[owner.name == "arith.select"]
    return value.name_hint
