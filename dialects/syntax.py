"""The one grammar that every region-free `vf` and `pl` op is written in.

    name operand, operand[list], mask option(value) flag {attributes} : result types

Required operands come first, in order. A variadic operand is a bracketed list attached to the
operand before it, and the optional `mask` follows as one more operand. Other optional operands
and all properties are options, left out when absent or at their default. Operand types are not
repeated: every value is defined before it is used.
"""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from xdsl.dialects.builtin import ArrayAttr, IntAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef, PropertyDef, VariadicDef
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from pypto_mlir.dialects.attributes import KeywordAttr, keyword_of, parse_keyword
from pypto_mlir.errors import suggestion

OpT = TypeVar("OpT", bound=IRDLOperation)

_SEGMENT_SIZES = "operandSegmentSizes"
_OPTION = re.compile(r"(?!loc\()(\w+)\(")


def defined_value(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined at this point", operand.span)
    return values[operand.index]


def parse_optional_value(parser: Parser) -> SSAValue | None:
    operand = parser.parse_optional_unresolved_operand()
    return None if operand is None else defined_value(parser, operand)


def parse_value(parser: Parser) -> SSAValue:
    return parser.expect(lambda: parse_optional_value(parser), "expected an operand")


def integers(values: Sequence[Any]) -> ArrayAttr[Any]:
    """A list of integers, or of such lists, as a property."""
    return ArrayAttr(IntAttr(item) if isinstance(item, int) else integers(item) for item in values)


def attribute_class_of(definition: PropertyDef) -> type[Attribute]:
    (attribute_class,) = definition.constr.get_bases() or (Attribute,)
    return attribute_class


def _parse_integers(parser: Parser) -> Attribute:
    items = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: _parse_integers(parser)
    )
    return IntAttr(parser.parse_integer(allow_boolean=False)) if items is None else ArrayAttr(items)


def _parse_property(parser: Parser, definition: PropertyDef) -> Attribute:
    attribute_class = attribute_class_of(definition)
    if attribute_class is UnitAttr:
        return UnitAttr()
    with parser.in_parens():
        if issubclass(attribute_class, KeywordAttr):
            return attribute_class(parse_keyword(parser, attribute_class.enum()))
        if attribute_class in (IntAttr, ArrayAttr):
            return _parse_integers(parser)
        return parser.parse_attribute()


def _print_property(printer: Printer, value: Attribute) -> None:
    if isinstance(value, KeywordAttr):
        printer.print_string(keyword_of(value.data))
    elif isinstance(value, IntAttr):
        printer.print_string(str(value.data))
    elif isinstance(value, ArrayAttr):
        with printer.in_square_brackets():
            printer.print_list(value.data, lambda item: _print_property(printer, item))
    else:
        printer.print_attribute(value)


def _parse_operands(cls: type[IRDLOperation], parser: Parser) -> dict[str, Any]:
    operands: dict[str, Any] = {}
    for name, definition in cls.get_irdl_definition().operands:
        if isinstance(definition, OptionalDef):
            if name == "mask" and (not operands or parser.parse_optional_punctuation(",")):
                operands[name] = parse_value(parser)
        elif isinstance(definition, VariadicDef):
            operands[name] = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: parse_value(parser)
            )
        else:
            if operands:
                parser.parse_punctuation(",", f" and the operand '{name}' of '{cls.name}'")
            operands[name] = parse_value(parser)
    return operands


def parse_op(cls: type[OpT], parser: Parser) -> OpT:
    definition, start = cls.get_irdl_definition(), parser.pos
    operands = _parse_operands(cls, parser)
    properties: dict[str, Attribute] = {}
    options = [name for name, d in definition.operands if isinstance(d, OptionalDef)]
    options += [name for name in definition.properties if name != _SEGMENT_SIZES]
    while name := next(filter(parser.parse_optional_keyword, options), None):
        options.remove(name)
        if name in definition.properties:
            properties[name] = _parse_property(parser, definition.properties[name])
        else:
            with parser.in_parens():
                operands[name] = parse_value(parser)
    # After an op without results, a misspelt option would pass for the name of the next op.
    if unknown := _OPTION.match(parser.lexer.input.content, parser.pos):
        hint = suggestion(unknown[1], options)
        parser.raise_error(f"'{cls.name}' takes no option '{unknown[1]}' here{hint}")
    attributes = parser.parse_optional_attr_dict()
    types: list[Attribute] = []
    is_variadic = any(isinstance(result, VariadicDef) for _, result in definition.results)
    if is_variadic:
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    elif definition.results:
        known = f" or an option ({', '.join(options)})" if options else ""
        parser.parse_punctuation(":", f" and the result type{known}")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    if not is_variadic and len(types) != len(definition.results):
        parser.raise_error(f"'{cls.name}' has {len(definition.results)} result(s)", start)
    return cls.build(
        operands=[operands.get(name) for name, _ in definition.operands],
        result_types=[types] if is_variadic else types,
        properties=properties,
        attributes=attributes,
    )


def print_op(op: IRDLOperation, printer: Printer) -> None:
    definition = op.get_irdl_definition()
    separator = " "
    named: dict[str, SSAValue] = {}
    for name, operand_definition in definition.operands:
        value = getattr(op, name)
        if isinstance(value, tuple):
            printer.print_string(" " if separator == " " else "")
            with printer.in_square_brackets():
                printer.print_list(value, printer.print_ssa_value)
        elif value is None:
            continue
        elif isinstance(operand_definition, OptionalDef) and name != "mask":
            named[name] = value
        else:
            printer.print_string(separator)
            printer.print_ssa_value(value)
        separator = ", "
    for name, value in named.items():
        printer.print_string(f" {name}")
        with printer.in_parens():
            printer.print_ssa_value(value)
    for name, property_definition in definition.properties.items():
        value = op.properties.get(name)
        if value is None or name == _SEGMENT_SIZES or value == property_definition.default_value:
            continue
        printer.print_string(f" {name}")
        if not isinstance(value, UnitAttr):
            with printer.in_parens():
                _print_property(printer, value)
    printer.print_op_attributes(op.attributes)
    if op.results:
        printer.print_string(" : ")
        printer.print_list(op.result_types, printer.print_attribute)
