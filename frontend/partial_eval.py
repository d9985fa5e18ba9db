"""Partial evaluation for `frontend.counting`: what an operation gives, if that is sure and cheap.

A value is a constant as the frontend would hold it, a `Dynamic` if it surely exists only at run
time, or else `UNKNOWN`. Nothing here emits an op, raises an error or runs the user's code.
"""

import ast
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from enum import EnumType
from types import FunctionType, NoneType
from typing import Any

from pypto_mlir.frontend.operation import OPERATIONS
from pypto_mlir.frontend.simt.definitions import SimtFunction
from pypto_mlir.frontend.values import (
    Dynamic,
    NamedValues,
    Scalar,
    Struct,
    Tensor,
    Tile,
    from_host,
    is_same,
)

UNKNOWN: Any = object()
RUN_TIME = Dynamic()

_NUMBERS = (bool, int, float)
_SEQUENCES = (tuple, NamedValues, list, range)
_LARGEST = 1 << 64
_LONGEST = 64

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PURE_FUNCTIONS = (range, abs, int, bool, math.ceil, math.floor, math.log2, math.sqrt)


def is_atom(value: Any) -> bool:
    return type(value) in (*_NUMBERS, str, NoneType) or isinstance(type(value), EnumType)


def is_run_time(value: Any) -> bool:
    return issubclass(type(value), Dynamic)


def is_sequence(value: Any) -> bool:
    return type(value) in _SEQUENCES


def captured(value: Any) -> Any:
    """A Python object as `from_host` gives it, except that a list is converted only when read."""
    return value if is_sequence(value) else from_host(value)


def _or_unknown(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return UNKNOWN


def truth(value: Any) -> Any:
    if is_atom(value) or is_sequence(value):
        return bool(value)
    return RUN_TIME if is_run_time(value) else UNKNOWN


def negation(value: Any) -> Any:
    return not holds if type(holds := truth(value)) is bool else holds


def meet(first: Any, second: Any) -> Any:
    """The lattice meet: the value where two paths join at run time."""
    if first is second:
        return first
    if is_run_time(first) or is_run_time(second):
        return RUN_TIME
    if type(first) is type(second) is int:
        return first if first == second else RUN_TIME
    return RUN_TIME if type(first) is type(second) is bool else UNKNOWN


def arithmetic(op: ast.AST, *operands: Any) -> Any:
    op_type = type(op)
    for operand in operands:
        if type(operand) not in _NUMBERS or abs(operand) > _LARGEST:
            is_dynamic = op_type is not ast.Pow and any(map(is_run_time, operands))
            return RUN_TIME if is_dynamic else UNKNOWN
    if op_type not in _OPERATORS or (
        op_type in (ast.Pow, ast.LShift, ast.RShift) and not 0 <= operands[1] < _LONGEST
    ):
        return UNKNOWN
    result = _or_unknown(_OPERATORS[op_type], *map(operator.pos, operands))
    return result if type(result) in _NUMBERS else UNKNOWN


def relation(op: ast.cmpop, lhs: Any, rhs: Any) -> Any:
    if (compare := _OPERATORS.get(type(op))) is not None:
        if is_atom(lhs) and is_atom(rhs):
            return truth(_or_unknown(compare, lhs, rhs))
        return RUN_TIME if is_run_time(lhs) or is_run_time(rhs) else UNKNOWN
    holds = UNKNOWN
    if isinstance(op, ast.Is | ast.IsNot):
        if is_atom(lhs) and is_atom(rhs) and not isinstance(lhs, float | str):
            holds = is_same(lhs, rhs)
    elif type(rhs) in (tuple, list) and len(rhs) <= _LONGEST and all(map(is_atom, (lhs, *rhs))):
        holds = lhs in rhs
    return negation(holds) if isinstance(op, ast.IsNot | ast.NotIn) else holds


def item(owner: Any, index: Any) -> Any:
    if type(owner) is SimtFunction:  # Its launch compiles as much as its call would.
        return owner
    if is_run_time(owner):
        return RUN_TIME
    if (is_sequence(owner) or type(owner) is dict) and is_atom(index):
        return captured(_or_unknown(operator.getitem, owner, index))
    return UNKNOWN


def attribute(owner: Any, name: str) -> Any:
    if type(owner) is NamedValues:
        return owner[owner.names.index(name)] if name in owner.names else UNKNOWN
    if type(owner) is Tensor and name == "shape" and owner.dtype.width >= 8:
        return tuple(RUN_TIME if extent is None else extent for extent in owner.type.shape)
    if type(owner) is Tensor and name == "dtype":
        return owner.dtype
    if owner is UNKNOWN or is_run_time(owner) or is_sequence(owner):
        return RUN_TIME if type(owner) is Struct else UNKNOWN
    if inspect.ismodule(owner):
        return captured(vars(owner).get(name, UNKNOWN))
    if isinstance(owner, EnumType):
        return owner.__members__.get(name, UNKNOWN)
    if isinstance(type(owner).__getattribute__, FunctionType):
        return UNKNOWN
    member = inspect.getattr_static(owner, name, UNKNOWN)
    if type(member) is staticmethod:
        return member.__func__
    if hasattr(type(member), "__get__"):
        is_unbound = isinstance(owner, type) or getattr(owner, "__dict__", {}).get(name) is member
        return member if type(member) is FunctionType and is_unbound else UNKNOWN
    return captured(member)


def result(callee: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """The abstract result of calling an operation or host code."""
    if type(callee) is FunctionType and (name := OPERATIONS.get(callee)):
        if name == "pl.constexpr" and arguments:
            return arguments[0]
        if name == "pl.make_tuple":
            return NamedValues.of(tuple(keywords), keywords.values())
        returns = callee.__annotations__.get("return")
        return RUN_TIME if returns is Scalar or returns is Tile else UNKNOWN
    if callee is len and len(arguments) == 1 and is_sequence(arguments[0]):
        return _or_unknown(len, *arguments)
    is_pure = any(callee is function for function in _PURE_FUNCTIONS) and not keywords
    if is_pure and all(type(argument) in _NUMBERS for argument in arguments):
        return _or_unknown(callee, *arguments)
    return UNKNOWN
