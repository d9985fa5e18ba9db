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


def declared_name(maker: Operation) -> str:
    """The name of a new tile or group. A group with none takes that of a tile taken from it."""
    taken = (result for use in maker.results[0].uses for result in use.operation.results)
    return next(filter(None, (value.name_hint for value in (*maker.results, *taken))), "")
