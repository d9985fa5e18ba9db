"""The compilation of Python expressions, except calls, and of assignment targets."""

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import islice
from types import FunctionType
from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.limits import MAX_SEQUENCE_LENGTH
from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import (
    CompileError,
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    NameNotFound,
    NotSupported,
    suggestion,
)
from pypto_mlir.frontend import (
    integers,
    origins,
    portability,
    scalars,
    sequences,
    sizes,
    spellings,
    tables,
)
from pypto_mlir.frontend.calls import VectorFunction, not_an_entry
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.recording import recorder
from pypto_mlir.frontend.register_advice import refuse_operator
from pypto_mlir.frontend.simt.definitions import SimtFunction
from pypto_mlir.frontend.values import (
    Constant,
    Dynamic,
    NamedValues,
    Number,
    Pointer,
    Range,
    Scalar,
    add_offset,
    as_list,
    describe,
    get_attribute,
    get_item,
    host_value,
    is_constant,
    is_same,
    on_host,
    refusal_of,
    set_attribute,
    set_item,
    to_host,
)
from pypto_mlir.frontend.variables import Variable
from pypto_mlir.frontend.walker import Frame, Handler, HandlerTable, assigned_names
from pypto_mlir.releases import forms

handlers = HandlerTable()

_BINARY = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
}
_UNARY = {ast.USub: "-", ast.UAdd: "+", ast.Invert: "~"}
_RELATIONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


@handlers.on(ast.Constant)
def _constant(node: ast.Constant, frame: Frame) -> Any:
    return node.value


def _name(node: ast.Name, frame: Frame) -> Any:
    return frame.look_up(node.id)


@handlers.on(ast.Tuple, ast.List)
def _tuple(node: ast.Tuple | ast.List, frame: Frame) -> tuple[Any, ...]:
    return sizes.checked_nesting(tuple(frame.evaluate(element) for element in node.elts))


@handlers.on(ast.Slice)
def _slice(node: ast.Slice, frame: Frame) -> slice:
    return slice(*(part and frame.evaluate(part) for part in (node.lower, node.upper, node.step)))


def _attribute(node: ast.Attribute, frame: Frame) -> Any:
    owner = frame.evaluate(node.value, _REFERENCES.get(type(node.value)))
    if isinstance(owner, Dynamic | NamedValues | Constant):
        return get_attribute(owner, node.attr)
    spellings.check_attribute(owner, node, frame.source)

    def look_up() -> Any:
        try:
            return recorder().attribute(owner, node.attr)
        except CompileError:
            raise
        except AttributeError:
            label = ast.unparse(node.value)
            known = (name for name in dir(owner) if not name.startswith("_"))
            hint = suggestion(node.attr, known, f"{label}.")
            raise NameNotFound(f"'{label}' has no attribute '{node.attr}'{hint}") from None

    return host_value(look_up)


@get_attribute.register
def _field(value: NamedValues, name: str) -> Any:
    if name not in value.names:
        raise NameNotFound(
            f"this named tuple has no attribute '{name}'; its fields are {', '.join(value.names)}"
        )
    return value[value.names.index(name)]


@set_attribute.register
def _set_field(value: NamedValues, name: str, item: Any) -> None:
    raise InvalidOperation(f"cannot assign to the immutable named tuple field '{name}'")


get_item.register(tuple, sequences.element)


def _subscript(node: ast.Subscript, frame: Frame) -> Any:
    return subscript(frame.evaluate(node.value), frame.evaluate(node.slice))


def subscript(owner: Any, index: Any) -> Any:
    """Compiles `owner[index]`."""
    if isinstance(owner, Dynamic | tuple | Number | SimtFunction):
        return get_item(owner, index)
    if isinstance(owner, FunctionType | VectorFunction) or (
        callable(owner) and refusal_of(owner) and not isinstance(owner, type)
    ):
        raise not_an_entry(owner)
    if not is_constant(index):
        raise InvalidType(f"{describe(owner)} needs a constant index; a list takes a run-time one")
    return host_value(lambda: recorder().item(owner, to_host(index)))


_REFERENCES: dict[type[ast.AST], Handler] = {
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
}


def _is_captured(node: ast.expr, frame: Frame) -> bool:
    """Whether an expression is a name from outside the function, or a part of what one holds."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name) and frame.variable(node.id) not in frame.variables.live


@handlers.on(*_REFERENCES)
def _reference(node: ast.expr, frame: Frame) -> Any:
    """Compiles a reference whose value is used as a whole, and not just for an attribute."""
    value = _REFERENCES[type(node)](node, frame)
    if isinstance(value, pl.TileSpec) and _is_captured(node, frame):
        portability.check(forms.CAPTURED_TILE_TYPE)
    return value


def _check_release(symbol: str, operands: tuple[Number, Number]) -> None:
    builder, is_folded = emitter(), is_constant(operands)
    if symbol == "**" and not is_folded:
        portability.check(forms.RUN_TIME_POWER)
    if symbol in ("/", "//", "%") and builder.kind is FunctionKind.VECTOR:
        is_float = symbol == "/" or any(map(scalars.is_float, operands))
        if is_float and not builder.in_constant_expression:
            portability.check(forms.CONSTANT_FLOAT_DIVISION if is_folded else forms.FLOAT_DIVISION)


def arithmetic(op: ast.operator, lhs: Any, rhs: Any) -> Any:
    refuse_operator(op, lhs, rhs)
    if (symbol := _BINARY.get(type(op))) is None:
        raise NotSupported("the @ operator is not supported in a kernel")
    if isinstance(lhs, Number) and isinstance(rhs, Number):
        _check_release(symbol, (lhs, rhs))
        return integers.binary(symbol, lhs, rhs)
    other, number = (rhs, lhs) if isinstance(lhs, Number) else (lhs, rhs)
    if symbol == "+" and type(lhs) is type(rhs) and isinstance(lhs, tuple | str):
        sizes.check_length(len(lhs) + len(rhs))
        return _joined(lhs + rhs)
    if (
        symbol == "*"
        and isinstance(other, tuple | str)
        and isinstance(count := to_host(number), int)
    ):
        sizes.check_length(len(other) * count)
        return _joined(other * (max(count, 0) if other else 0))
    scalars.check_not_host_data(other)
    if symbol == "+":
        return add_offset(other, number)
    if symbol == "-" and other is lhs and isinstance(rhs, Number):
        return add_offset(lhs, scalars.unary("-", rhs))
    return add_offset.dispatch(object)(other, number)


def _joined(items: Any) -> Any:
    return sizes.checked_nesting(items) if isinstance(items, tuple) else items


@handlers.on(ast.BinOp)
def _binary(node: ast.BinOp, frame: Frame) -> Any:
    lhs, rhs = frame.evaluate(node.left), frame.evaluate(node.right)
    divides = isinstance(node.op, ast.FloorDiv | ast.Mod) and isinstance(rhs, Number)
    if divides and frame.depends_on_other_core(node.right):
        # The zero that stands for the other core's value must not fault.
        rhs = scalars.binary("+", rhs, scalars.compare("eq", rhs, 0))
    result = arithmetic(node.op, lhs, rhs)
    if isinstance(result, Pointer):
        offset = node.left if isinstance(lhs, Number) else node.right
        names = (name.id for name in ast.walk(offset) if isinstance(name, ast.Name))
        variables = filter(None, (frame.variables.live.get(frame.variable(n)) for n in names))
        origins.note_offset(result, (type(node.op), ast.dump(offset)), tuple(variables))
    return result


@handlers.on(ast.UnaryOp)
def _unary(node: ast.UnaryOp, frame: Frame) -> Any:
    operand = frame.evaluate(node.operand)
    refuse_operator(node.op, operand)
    if isinstance(node.op, ast.Not):
        return scalars.negate(operand)
    return integers.unary(_UNARY[type(node.op)], operand)


def _short_circuit(frame: Frame, conditions: Sequence[Callable[[], Any]], is_or: bool) -> Any:
    """Compiles a short-circuiting `or` or `and` of the conditions. The result is a BOOL."""
    result = scalars.truth(conditions[0]())
    for condition in conditions[1:]:

        def rest(condition: Callable[[], Any] = condition) -> Any:
            return scalars.truth(condition())

        if is_or:
            result = frame.choose(result, lambda: True, rest)
        else:
            result = frame.choose(result, rest, lambda: False)
    return result


@handlers.on(ast.BoolOp)
def _boolean(node: ast.BoolOp, frame: Frame) -> Any:
    conditions = [lambda value=value: frame.evaluate(value) for value in node.values]
    return _short_circuit(frame, conditions, isinstance(node.op, ast.Or))


@handlers.on(ast.IfExp)
def _conditional(node: ast.IfExp, frame: Frame) -> Any:
    condition = scalars.truth(frame.evaluate(node.test))
    if isinstance(condition, Scalar) and frame.emitter.kind is FunctionKind.VECTOR:
        portability.check(forms.VECTOR_CONDITIONAL)
    value = frame.choose(
        condition, lambda: frame.evaluate(node.body), lambda: frame.evaluate(node.orelse)
    )
    if isinstance(value, pl.TileSpec):
        portability.check(forms.CONDITIONAL_TILE_TYPE)
    return value


@handlers.on(ast.Compare)
def _compare(node: ast.Compare, frame: Frame) -> Any:
    def chain(lhs: Any, position: int) -> Any:
        rhs = frame.evaluate(node.comparators[position])
        holds = _relation(node.ops[position], lhs, rhs)
        if position + 1 == len(node.ops):
            return holds
        return frame.choose(holds, lambda: chain(rhs, position + 1), lambda: False)

    if not frame.emitter.in_constant_expression:
        match node:
            case ast.Compare(ops=[_, _, *_]):
                portability.check(forms.CHAINED_COMPARISON)
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
                if not (isinstance(node.left, ast.Name) or _is_captured(node.left, frame)):
                    portability.check(forms.NONE_TEST)
    return chain(frame.evaluate(node.left), 0)


def _relation(op: ast.cmpop, lhs: Any, rhs: Any) -> bool | Scalar:
    refuse_operator(op, lhs, rhs)
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(as_list(rhs), lhs)
        return found if isinstance(op, ast.In) else scalars.negate(found)
    if isinstance(op, ast.Is | ast.IsNot):
        same = is_same(lhs, rhs) if not isinstance(rhs, Dynamic) else is_same(rhs, lhs)
        return same if isinstance(op, ast.Is) else scalars.negate(same)
    relation = _RELATIONS[type(op)]
    if isinstance(lhs, Number) and isinstance(rhs, Number):
        return integers.compare(relation, lhs, rhs)
    if is_constant((lhs, rhs)):
        return scalars.truth(on_host(getattr(operator, relation), lhs, rhs))
    raise InvalidType(f"cannot compare {describe(lhs)} with {describe(rhs)}")


def _contains(collection: Any, item: Any) -> bool | Scalar:
    def combine(symbol: str, conditions: Iterable[Any], initial: bool) -> bool | Scalar:
        return scalars.truth(reduce(lambda a, b: scalars.binary(symbol, a, b), conditions, initial))

    if isinstance(collection, Range):
        start, stop, step = collection.bounds
        # Nothing counts here, so of a loop's rules only those for the step apply.
        zero = emitter().constant(0)
        emitter().op(pl.CheckRangeOp, zero, zero, scalars.range_bounds(collection)[2])
        item = scalars.binary("+", item, 0)  # A range has 64 bits, however narrow its bounds are.
        off_step = scalars.binary("%", scalars.binary("-", item, start), step)
        tests = (("le", start, item), ("lt", item, stop), ("eq", off_step, 0))
        return combine("&", (scalars.compare(*test) for test in tests), True)
    if is_constant((item, collection)):
        return bool(on_host(operator.contains, collection, item))
    if not isinstance(collection, tuple | set | frozenset):
        raise InvalidType(f"`in` takes a sequence or a pl.range, not {describe(collection)}")
    return combine("|", tables.matches(collection, item), False)


def assign(target: ast.expr, value: Any, frame: Frame, same_as: Variable | None = None) -> None:
    match target:
        case ast.Name():
            frame.assign(target.id, value, same_as)
        case ast.Tuple() | ast.List():
            value = as_list(value)
            if not isinstance(value, tuple) or len(value) != len(target.elts):
                raise InvalidArgument(
                    f"cannot unpack {describe(value)} into {len(target.elts)} names"
                )
            for element, part in zip(target.elts, value, strict=True):
                assign(element, part, frame)
        case ast.Attribute():
            set_attribute(frame.evaluate(target.value), target.attr, value)
        case ast.Subscript():
            set_item(frame.evaluate(target.value), frame.evaluate(target.slice), value)
        case _:
            raise NotSupported("* unpacking is not supported in a kernel")


@handlers.on(ast.ListComp, ast.GeneratorExp)
def _comprehension(node: ast.ListComp | ast.GeneratorExp, frame: Frame) -> tuple[Any, ...]:
    """Unrolls a comprehension, which can therefore range only over constants."""
    items: list[Any] = []
    steps = frame.emitter.iteration.shared(sizes.Steps)

    def constant(value: Any) -> Any:
        if not is_constant(value):
            raise NotSupported("a comprehension over run-time values is not supported in a kernel")
        return value

    def expand(generators: list[ast.comprehension]) -> None:
        if not generators:
            items.append(frame.evaluate(node.elt))
            sizes.check_length(len(items))
            return
        first = generators[0]
        iterable = constant(frame.evaluate(first.iter))
        recorder().host.may_read([iterable])
        values = host_value(lambda: list(islice(iterable, MAX_SEQUENCE_LENGTH + 1)))
        sizes.check_length(len(values))
        steps.take(len(values), lambda: frame.emitter.position)
        for value in values:
            assign(first.target, value, frame)
            if all(constant(scalars.truth(frame.evaluate(test))) for test in first.ifs):
                expand(generators[1:])

    targets = [frame.variable(name) for name in assigned_names(node.generators)]
    hidden = {
        target: frame.variables.live[target] for target in targets if target in frame.variables.live
    }
    with steps.counted(), frame.emitter.constant_expression():
        expand(node.generators)
    for target in targets:
        frame.variables.live.pop(target, None)
    frame.variables.live.update(hidden)
    return sizes.checked_nesting(tuple(items))
