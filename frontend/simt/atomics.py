"""A thread's indivisible updates of one element of a tensor or a tile."""

import ast
from typing import Any

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import SCALAR_TYPES
from pypto_mlir.errors import InvalidArgument, InvalidType
from pypto_mlir.frontend import calls, expressions, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.simt import elements
from pypto_mlir.frontend.simt.operands import family_member, operand
from pypto_mlir.frontend.values import Number, Scalar, Tensor, Tile, describe
from pypto_mlir.frontend.walker import Frame

__all__ = [
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_dec",
    "atomic_exch",
    "atomic_inc",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
]

_Kind = simt.AtomicKind
_Offset = tuple[Any, ...]


def _target(node: ast.expr, frame: Frame) -> list[Any]:
    """Evaluates a target. `t[i, j]` gives the container and its indices, and is not read."""
    if isinstance(node, ast.Subscript):
        owner, index = frame.evaluate(node.value), frame.evaluate(node.slice)
        if isinstance(owner, Tile | Tensor):
            return [owner, index if isinstance(index, tuple) else (index,)]
        target = expressions.subscript(owner, index)
    else:
        target = frame.evaluate(node)
    if not isinstance(target, Tile | Tensor):
        raise InvalidType(
            f"the target of an atomic is {describe(target)}; write the element's subscript in the "
            "call, as in (t[i], value), or give the container and a list, as in (t, [i], value)"
        )
    return [target]


def _arguments(node: ast.Call, frame: Frame) -> calls.Arguments:
    """Reads either spelling as the one with `target` and `offset`."""
    arguments = [
        value
        for place, argument in enumerate(node.args)
        for value in ([frame.evaluate(argument)] if place else _target(argument, frame))
    ]
    named = [
        pair
        for keyword in node.keywords
        for pair in (
            zip(("target", "offset"), _target(keyword.value, frame), strict=False)
            if keyword.arg == "target"
            else [(str(keyword.arg), frame.evaluate(keyword.value))]
        )
    ]
    if len(keywords := dict(named)) < len(named):
        raise InvalidArgument("an atomic takes a subscript as its target, or an offset, not both")
    return arguments, keywords


def _atomic(kind: _Kind, target: Tile | Tensor, offset: _Offset, **values: Number) -> Scalar | None:
    name, dtype = f"atomic_{kind.name.lower()}", target.dtype
    scalars.check_has_scalars(dtype)
    indices = elements.indices(offset)
    if dtype in kind.dtypes:
        *compare, value = (operand(name, dtype, **{role: v}).ssa for role, v in values.items())
    else:  # The verifier names the dtypes that would do.
        *compare, value = [emitter().constant(0)] * len(values)
    old = emitter().value(
        simt.AtomicOp, target.ssa, indices, value, *compare, kind=kind, to=SCALAR_TYPES[dtype]
    )
    return None if dtype.width == 16 else Scalar(old, dtype)


def _operation(kind: _Kind, function: Any, effect: str) -> Any:
    doc = (
        f"{effect}\n\nIt is indivisible, and gives what the element held before, except on FP16 "
        "and BF16.\n`t[i, j]` may stand for the `target` `t` and the `offset` `[i, j]`."
    )
    operation = family_member(function, f"atomic_{kind.name.lower()}", doc)
    calls.ARGUMENT_READERS[operation] = _arguments
    return operation


def _update(kind: _Kind, effect: str) -> Any:
    def update(target: Tile | Tensor, offset: _Offset, value: Number) -> Scalar | None:
        return _atomic(kind, target, offset, value=value)

    return _operation(kind, update, f"{effect} an element.")


def _count(kind: _Kind, effect: str) -> Any:
    def count(target: Tile | Tensor, offset: _Offset, limit: Number) -> Scalar | None:
        return _atomic(kind, target, offset, limit=limit)

    return _operation(kind, count, f"Counts an element {effect}.")


def _swap(target: Tile | Tensor, offset: _Offset, compare: Number, value: Number) -> Scalar | None:
    return _atomic(_Kind.CAS, target, offset, compare=compare, value=value)


atomic_cas = _operation(_Kind.CAS, _swap, "Writes `value` if an element has the bits of `compare`.")
atomic_exch = _update(_Kind.EXCH, "Writes `value` to")
atomic_add = _update(_Kind.ADD, "Adds `value` to")
atomic_sub = _update(_Kind.SUB, "Subtracts `value` from")
atomic_max = _update(_Kind.MAX, "Keeps the larger of `value` and")
atomic_min = _update(_Kind.MIN, "Keeps the smaller of `value` and")
atomic_and = _update(_Kind.AND, "Keeps the bitwise and of `value` and")
atomic_or = _update(_Kind.OR, "Keeps the bitwise or of `value` and")
atomic_xor = _update(_Kind.XOR, "Keeps the bitwise exclusive or of `value` and")
atomic_inc = _count(_Kind.INC, "up by one, or from `limit` and above to 0")
atomic_dec = _count(_Kind.DEC, "down by one, or from 0 and from above `limit` to `limit`")
