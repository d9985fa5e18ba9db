"""Attributes that hold one member of a Python enum, spelled as a keyword."""

from enum import Enum
from functools import cache
from typing import Any, Generic, TypeVar, get_args

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.metaclasses import Interned
from pypto_mlir.errors import suggestion

EnumT = TypeVar("EnumT", bound=Enum)


def keyword_of(member: Enum) -> str:
    return member.keyword if isinstance(member, DataType) else member.name.lower()


@cache
def _members(enum: type[Enum]) -> dict[str, Any]:
    members: dict[str, Any] = {keyword_of(member): member for member in enum}
    if enum is DataType:
        members |= {f"s{dtype.keyword}": dtype for dtype in DataType if dtype.is_signed()}
    return members


def parse_keyword(parser: AttrParser, enum: type[EnumT]) -> EnumT:
    start = parser.pos
    word = parser.parse_optional_identifier() or ""
    members = _members(enum)
    if word not in members:
        known = ", ".join(keyword_of(member) for member in enum)
        parser.raise_error(f"expected one of {known}{suggestion(word, members)}", start)
    return members[word]


class KeywordAttr(Data[EnumT], Generic[EnumT], metaclass=Interned):
    """Subclass as `KeywordAttr[SomeEnum]`; prints as `#dialect.name<member>`."""

    @classmethod
    def enum(cls) -> type[EnumT]:
        return get_args(cls.__orig_bases__[0])[0]  # pyright: ignore[reportAttributeAccessIssue]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> EnumT:
        with parser.in_angle_brackets():
            return parse_keyword(parser, cls.enum())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{keyword_of(self.data)}>")
