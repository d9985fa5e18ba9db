"""Upstream ops that xDSL lacks or restricts to scalars, under their upstream names.

They replace xDSL's definitions in this project's private `Context` only.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerAttr, IntegerType, VectorType, i1, i64
from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pypto_mlir.dialects.construction import integer_attribute


def booleans_like(type_: Attribute) -> Attribute:
    return VectorType(i1, type_.get_shape()) if isinstance(type_, VectorType) else i1


class _CompareOp(IRDLOperation, ABC):
    PREDICATES: ClassVar[list[str]]
    T: ClassVar = VarConstraint("T", AnyAttr())

    lhs = operand_def(T)
    rhs = operand_def(T)
    predicate = prop_def(IntegerAttr)
    result = result_def()

    traits = traits_def(Pure())

    @classmethod
    def predicate_named(cls, name: str) -> dict[str, Attribute]:
        return {"predicate": integer_attribute(cls.PREDICATES.index(name), i64)}

    def verify_(self) -> None:
        if not 0 <= self.predicate.value.data < len(self.PREDICATES):
            raise VerifyException(f"'{self.name}' has no predicate {self.predicate.value.data}")
        if self.result.type != booleans_like(self.lhs.type):
            raise VerifyException(f"'{self.name}' gives {booleans_like(self.lhs.type)}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        predicate = parser.parse_identifier()
        if predicate not in cls.PREDICATES:
            parser.raise_error(f"expected one of {', '.join(cls.PREDICATES)}")
        parser.parse_punctuation(",")
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        parser.parse_punctuation(":")
        type_ = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type_] * 2, parser.pos),
            result_types=[booleans_like(type_)],
            properties=cls.predicate_named(predicate),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.PREDICATES[self.predicate.value.data]}, ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(" : ")
        printer.print_attribute(self.lhs.type)


@irdl_op_definition
class CmpIOp(_CompareOp):
    name = "arith.cmpi"
    PREDICATES: ClassVar = arith.CMPI_COMPARISON_OPERATIONS


@irdl_op_definition
class CmpFOp(_CompareOp):
    name = "arith.cmpf"
    PREDICATES: ClassVar = arith.CMPF_COMPARISON_OPERATIONS

    fastmath = opt_prop_def(arith.FastMathFlagsAttr)


@irdl_op_definition
class SelectOp(IRDLOperation):
    name = "arith.select"
    T: ClassVar = VarConstraint("T", AnyAttr())

    condition = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        if self.condition.type not in (i1, booleans_like(self.result.type)):
            raise VerifyException(f"'{self.name}' cannot choose by {self.condition.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        condition = types[0] if len(types) > 1 else i1
        return cls.create(
            operands=parser.resolve_operands(operands, [condition, *types[-1:] * 2], parser.pos),
            result_types=types[-1:],
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(" : ")
        shown = [self.condition.type] if self.condition.type != i1 else []
        printer.print_list([*shown, self.result.type], printer.print_attribute)


class _CastOp(IRDLOperation, ABC):
    input = operand_def()
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    @abstractmethod
    def converts(self, source: Attribute, target: Attribute) -> bool:
        """Whether the op takes lanes of one type to the other."""

    def verify_(self) -> None:
        source, target = self.input.type, self.result.type
        if booleans_like(source) != booleans_like(target) or not self.converts(
            _lane_type(source), _lane_type(target)
        ):
            raise VerifyException(f"'{self.name}' cannot turn {source} into {target}")


def _lane_type(type_: Attribute) -> Attribute:
    return type_.element_type if isinstance(type_, VectorType) else type_


def _is_wider(wide: Attribute, narrow: Attribute) -> bool:
    return (
        isinstance(wide, IntegerType)
        and isinstance(narrow, IntegerType)
        and wide.bitwidth > narrow.bitwidth
    )


class _ExtendOp(_CastOp, ABC):
    def converts(self, source: Attribute, target: Attribute) -> bool:
        return _is_wider(target, source)


class _ToFloatOp(_CastOp, ABC):
    def converts(self, source: Attribute, target: Attribute) -> bool:
        return isinstance(source, IntegerType) and isinstance(target, AnyFloat)


class _FromFloatOp(_CastOp, ABC):
    def converts(self, source: Attribute, target: Attribute) -> bool:
        return isinstance(source, AnyFloat) and isinstance(target, IntegerType)


@irdl_op_definition
class ExtSIOp(_ExtendOp):
    name = "arith.extsi"


@irdl_op_definition
class ExtUIOp(_ExtendOp):
    name = "arith.extui"


@irdl_op_definition
class TruncIOp(_CastOp):
    name = "arith.trunci"

    def converts(self, source: Attribute, target: Attribute) -> bool:
        return _is_wider(source, target)


@irdl_op_definition
class SIToFPOp(_ToFloatOp):
    name = "arith.sitofp"


@irdl_op_definition
class UIToFPOp(_ToFloatOp):
    name = "arith.uitofp"


@irdl_op_definition
class FPToSIOp(_FromFloatOp):
    name = "arith.fptosi"


@irdl_op_definition
class FPToUIOp(_FromFloatOp):
    name = "arith.fptoui"


@irdl_op_definition
class AtomicRMWOp(IRDLOperation):
    name = "llvm.atomicrmw"

    address = operand_def()
    value = operand_def()
    bin_op = prop_def(IntegerAttr)
    ordering = prop_def(IntegerAttr)
    result = result_def()


@irdl_attr_definition
class LeaveLoopAttr(ParametrizedAttribute):
    """The one loop annotation in use: LLVM is not to unroll or vectorise the loop."""

    name = "llvm.loop_annotation"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        for token in ("<", "disableNonforced", "=", "true", ">"):
            parser.parse_characters(token)
        return []

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string("<disableNonforced = true>")


@irdl_op_definition
class CmpXchgOp(IRDLOperation):
    name = "llvm.cmpxchg"

    address = operand_def()
    expected = operand_def()
    value = operand_def()
    success_ordering = prop_def(IntegerAttr)
    failure_ordering = prop_def(IntegerAttr)
    result = result_def()


@irdl_op_definition
class MaskedLoadOp(IRDLOperation):
    name = "llvm.intr.masked.load"

    address = operand_def()
    mask = operand_def()
    otherwise = operand_def()
    alignment = prop_def(IntegerAttr)
    result = result_def()


@irdl_op_definition
class MaskedStoreOp(IRDLOperation):
    """LLVM's masked store, for any lanes; xDSL's own op takes only floats."""

    name = "llvm.intr.masked.store"

    value = operand_def()
    address = operand_def()
    mask = operand_def()
    alignment = prop_def(IntegerAttr)


REPLACEMENTS: tuple[type[IRDLOperation], ...] = (
    CmpIOp,
    CmpFOp,
    SelectOp,
    ExtSIOp,
    ExtUIOp,
    TruncIOp,
    SIToFPOp,
    UIToFPOp,
    FPToSIOp,
    FPToUIOp,
    AtomicRMWOp,
    CmpXchgOp,
    MaskedLoadOp,
    MaskedStoreOp,
)
_REPLACEMENTS_BY_NAME = {cls.name: cls for cls in REPLACEMENTS}


def adopt_stock_ops(root: Operation) -> None:
    """Swaps in the classes above where IR was built or parsed with xDSL's own."""
    for op in list(root.walk()):
        cls = _REPLACEMENTS_BY_NAME.get(op.name)
        if cls is not None and not isinstance(op, cls):
            known = cls.get_irdl_definition().properties
            ours = cls.create(
                operands=op.operands,
                result_types=op.result_types,
                properties={name: value for name, value in op.properties.items() if name in known},
                attributes=op.attributes,
                location=op.location,
            )
            Rewriter.replace_op(op, ours)
