"""What to write in place of Python's operators on registers, and of `vf` names that are missing."""

import ast
from typing import Any

from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend.values import Mask, Number, RegisterValue, describe

_BY_RECIPROCAL = "vf.muls by the reciprocal, or vf.div by a register from vf.full"
_REMAINDER = "vf.div, vf.mul and vf.sub, or for a power of two vf.and_"
_POWER = "vf.mul, or vf.exp of a multiple of vf.ln"
_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")

_OPERATORS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("+", "vf.add"),
    ast.Sub: ("-", "vf.sub"),
    ast.Mult: ("*", "vf.mul"),
    ast.Div: ("/", "vf.div"),
    ast.FloorDiv: ("//", "vf.div, which rounds integers toward zero"),
    ast.Mod: ("%", _REMAINDER),
    ast.Pow: ("**", _POWER),
    ast.MatMult: ("@", "vf.mul and vf.reduce_sum"),
    ast.BitAnd: ("&", "vf.and_"),
    ast.BitOr: ("|", "vf.or_"),
    ast.BitXor: ("^", "vf.xor"),
    ast.LShift: ("<<", "vf.shift_left"),
    ast.RShift: (">>", "vf.shift_right"),
    ast.USub: ("-", "vf.neg"),
    ast.UAdd: ("+", "vf.move for a copy"),
    ast.Invert: ("~", "vf.not_"),
    ast.Not: ("not", "vf.not_"),
    ast.Eq: ("==", "vf.eq"),
    ast.NotEq: ("!=", "vf.ne"),
    ast.Lt: ("<", "vf.lt"),
    ast.LtE: ("<=", "vf.le"),
    ast.Gt: (">", "vf.gt"),
    ast.GtE: (">=", "vf.ge"),
}
"""The symbol of each operator, and what does its work on registers."""

_WITH_SCALAR_ON_EITHER_SIDE: dict[type[ast.AST], str] = {
    ast.Add: "vf.adds",
    ast.Mult: "vf.muls",
    **{
        op: f"{_OPERATORS[op][1]} with a register from vf.full"
        for op in (ast.BitAnd, ast.BitOr, ast.BitXor)
    },
}
_WITH_SCALAR_LAST = _WITH_SCALAR_ON_EITHER_SIDE | {
    ast.Sub: "vf.adds with the negated scalar, or the older vf.subs",
    ast.Div: _BY_RECIPROCAL,
}
_WITH_SCALAR_FIRST = _WITH_SCALAR_ON_EITHER_SIDE | {
    ast.Sub: "vf.neg and vf.adds, or vf.sub from a register from vf.full",
    ast.Div: "vf.div of a register from vf.full",
}
_ON_MASKS: dict[type[ast.AST], str] = {
    ast.Add: "vf.or_",
    ast.Sub: "vf.and_ and vf.not_",
    ast.Mult: "vf.and_ on masks, or vf.select on data",
    ast.USub: "vf.not_",
    ast.Eq: "vf.xor and vf.not_",
    ast.NotEq: "vf.xor",
}

FOR_CONDITIONS = "; choose lanes with vf.select, and combine masks with vf.and_ and vf.or_"

FOR_MISSING_NAMES = {
    name: advice
    for names, advice in {
        "divs": _BY_RECIPROCAL,
        "rec recip reciprocal": "vf.div of a register from vf.full(1.0)",
        "rsqrt": "vf.sqrt, and then vf.div",
        "mod rem fmod": _REMAINDER,
        "pow power square": _POWER,
        "exp2": "vf.muls by ln 2, and then vf.exp",
        "sigmoid tanh": "vf.exp, vf.adds and vf.div",
        "fma mla madd mul_add": "vf.mul_add_dst",
        "subtract": "vf.sub",
        "multiply": "vf.mul",
        "divide": "vf.div",
        "negate negative": "vf.neg",
        "maximum": "vf.max",
        "minimum": "vf.min",
        "clamp clip": "vf.maxs and vf.mins",
        "floor ceil round rint trunc": "vf.astype to an integer with a round_mode, or vf.truncate",
        "cast convert to int float": "vf.astype",
        "view reinterpret": "vf.bit_cast",
        "sum": "vf.reduce_sum",
        "mean": "vf.reduce_sum, and then vf.muls",
        "argmax": "vf.reduce_max, which leaves the lane's number in lane 1",
        "argmin": "vf.reduce_min, which leaves the lane's number in lane 1",
        "compare compares cmp cmps": "vf.eq, vf.ne, vf.lt, vf.le, vf.gt or vf.ge",
        **{f"{op}s": f"vf.{op}, which takes a scalar too" for op in _RELATIONS},
        "isnan": "vf.ne of the register with itself",
        "where sel": "vf.select",
        "ands": _WITH_SCALAR_LAST[ast.BitAnd],
        "ors": _WITH_SCALAR_LAST[ast.BitOr],
        "xors": _WITH_SCALAR_LAST[ast.BitXor],
        "bitwise_and logical_and": "vf.and_",
        "bitwise_or logical_or": "vf.or_",
        "bitwise_xor logical_xor": "vf.xor",
        "bitwise_not logical_not invert": "vf.not_",
        "shl shls lshift shift_lefts": "vf.shift_left, which takes a scalar or a register",
        "shr shrs rshift shift_rights": "vf.shift_right, which takes a scalar or a register",
        "zeros ones fill dup duplicate broadcast splat expands": "vf.full",
        "copy clone": "vf.move",
        "iota range": "vf.arange",
        "compress": "vf.squeeze",
        "permute shuffle": "vf.gather from a register",
    }.items()
    for name in names.split()
}
"""What does the work of a function that other libraries have, and `vf` lacks."""

_FOR_FUNCTIONS = FOR_MISSING_NAMES | {
    **{name: f"vf.{name}" for name in ("abs", "astype", "exp", "log", "log2", "log10", "sqrt")},
    "scalar_abs": "vf.abs",
    "max": "vf.max, vf.maxs or vf.reduce_max",
    "min": "vf.min, vf.mins or vf.reduce_min",
}


def _first_register(values: tuple[Any, ...]) -> RegisterValue | None:
    return next((value for value in values if isinstance(value, RegisterValue)), None)


def refuse_operator(op: ast.AST, *operands: Any) -> None:
    """Refuses an operator if one of its operands is a register or a mask."""
    if (register := _first_register(operands)) is None or type(op) not in _OPERATORS:
        return
    symbol, advice = _OPERATORS[type(op)]
    if any(isinstance(operand, Mask) for operand in operands):
        advice = _ON_MASKS.get(type(op), advice)
    elif isinstance(operands[0], Number):
        advice = _WITH_SCALAR_FIRST.get(type(op), advice)
    elif isinstance(operands[-1], Number):
        advice = _WITH_SCALAR_LAST.get(type(op), advice)
    raise InvalidType(f"'{symbol}' works on scalars, not on {describe(register)}; use {advice}")


def refuse_function(callee: ast.expr, *arguments: Any) -> None:
    """Refuses a register as the argument of a function, such as `abs`, that `vf` has an op for."""
    if (register := _first_register(arguments)) is None:
        return
    label = ast.unparse(callee)
    if advice := _FOR_FUNCTIONS.get(label.rpartition(".")[2]):
        raise InvalidType(f"'{label}' does not work on {describe(register)}; use {advice}")
