"""Reading and writing IR text, with a location on every op and errors that point at it."""

import bisect
import importlib
import io
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, LocationAttr, ModuleOp, UnknownLoc
from xdsl.ir import Attribute, Dialect, Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind, StringLiteral

from pypto_mlir.dialects import check, debug, pl, simt, upstream, vf
from pypto_mlir.dialects.limits import (
    MAX_ALIAS_CHARACTERS,
    MAX_ATTRIBUTE_DEPTH,
    MAX_DENSE_ELEMENTS,
    MAX_INTEGER_WIDTH,
    MAX_IR_CHARACTERS,
    MAX_REGION_DEPTH,
    deep_recursion,
)
from pypto_mlir.dialects.locations import location_of, position_of
from pypto_mlir.dialects.syntax import defined_value
from pypto_mlir.errors import CommonInner, CompileError, Position, suggestion, summary_of

ResultT = TypeVar("ResultT")

_TOO_DEEP = "attributes or types are nested too deeply"
_ALIAS = re.compile(r"[#!][\w$.-]+")
_ESCAPES = {byte: f"\\{byte:02X}" for byte in (*range(0x20), ord('"'), *range(0x7F, 0x100))}
_ESCAPES[ord("\\")] = "\\\\"
_UPSTREAM = {
    "builtin": "Builtin",
    "arith": "Arith",
    "func": "Func",
    "llvm": "LLVM",
    "math": "Math",
    "scf": "Scf",
    "vector": "Vector",
}


@cache
def _upstream_dialect(name: str) -> Dialect:
    dialect: Dialect = getattr(importlib.import_module(f"xdsl.dialects.{name}"), _UPSTREAM[name])
    ours = [op for op in upstream.REPLACEMENTS if op.dialect_name() == name]
    added = [upstream.LeaveLoopAttr] if name == "llvm" else []
    ops = {op.name: op for op in (*dialect.operations, *ours)}
    return Dialect(name, list(ops.values()), [*dialect.attributes, *added])


def register_dialects(context: Context) -> None:
    """Makes our dialects, and the upstream ones that they lower to, known to a context."""
    context.load_dialect(vf.VF)
    context.load_dialect(pl.PL)
    context.load_dialect(simt.SIMT)
    context.load_dialect(check.CHECK)
    context.load_dialect(debug.DEBUG)
    for name in _UPSTREAM:
        context.register_dialect(name, partial(_upstream_dialect, name))


def new_context(*, allow_unregistered: bool = False) -> Context:
    """A context that knows our dialects, and the upstream ones that they lower to."""
    register_dialects(context := Context(allow_unregistered=allow_unregistered))
    return context


class _Extent(NamedTuple):
    """The size of an alias once the aliases in it are written out."""

    characters: int
    depth: int


class _Lexer(MLIRLexer):
    # Possessive. Without that, a string with no closing quote takes exponential time.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


class _LocatingParser(Parser):
    """xDSL's parser, with a location on every op and limits on what the input may ask for."""

    def __init__(self, context: Context, text: str, file: str) -> None:
        self._file = file
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._depth = 0
        self._attribute_depth = self._deepest_attribute = 0
        self._aliases: dict[str, _Extent] = {}
        self._location_start: object = None
        """The token where a file's name may stand, which need not be UTF-8."""
        super().__init__(context, "", file)
        try:
            self._parser_state = ParserState(_Lexer(Input(text, file)))
        except ParseError as error:
            raise self.error_at(error.span.start, error.msg) from None

    def position_at(self, offset: int) -> Position:
        line = bisect.bisect_right(self._line_starts, offset)
        return Position(self._file, line, offset - self._line_starts[line - 1] + 1)

    def error_at(self, offset: int, message: str) -> CompileError:
        message = "".join(c if c.isprintable() or c == "\n" else f"U+{ord(c):04X}" for c in message)
        return CompileError(message, self.position_at(offset))

    def parse_optional_str_literal(self) -> str | None:
        """Parses a string, also one of escaped UTF-8, which xDSL prints but would read as bytes."""
        token = self._current_token
        if token.kind == MLIRTokenKind.BYTES_LIT:
            errors = "surrogateescape" if token is self._location_start else "strict"
            with suppress(UnicodeDecodeError):
                text = StringLiteral.from_span(token.span).bytes_contents.decode(errors=errors)
                self._consume_token()
                return text
        return super().parse_optional_str_literal()

    def parse_file(self) -> ModuleOp:
        if self._current_token.kind == MLIRTokenKind.EOF:
            return ModuleOp([])
        try:
            return self._located(self.parse_module)
        except ParseError as error:
            raise self.error_at(self._where_due(error), error.msg) from None
        except RecursionError:
            raise self.error_at(self.pos, _TOO_DEEP) from None

    def _where_due(self, error: ParseError) -> int:
        """The offset to report. As in MLIR, what a line lacks at its end is reported there."""
        offset = error.span.start
        if not re.match(r"[Ee]xpected '[:,=>)\]]'", error.msg):
            return offset
        text, line = self.lexer.input.content, self.position_at(offset).line - 1
        end = offset
        while True:
            code = text[self._line_starts[line] : end].partition("//")[0].rstrip()
            if code or line == 0:
                break
            end, line = self._line_starts[line], line - 1
        return offset if end == offset else self._line_starts[line] + len(code)

    def _located(self, parse: Callable[[], ResultT]) -> ResultT:
        """Calls `parse`, and reports a failure where it began: it may be a line further by then."""
        start = self.pos
        try:
            return parse()
        except (ParseError, RecursionError):
            raise
        except Exception as error:
            # xDSL's op and attribute constructors refuse bad input with assorted exceptions.
            self.raise_error(" ".join(str(error).split()) or "malformed operation", start)

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._nested(partial(self._located, super().parse_optional_type))

    # A few characters could otherwise ask for more memory or time than there is.

    def _nested(self, parse: Callable[[], ResultT]) -> ResultT:
        self._attribute_depth += 1
        self._deepest_attribute = max(self._deepest_attribute, self._attribute_depth)
        try:
            if self._attribute_depth > MAX_ATTRIBUTE_DEPTH:
                self.raise_error(_TOO_DEEP)
            return parse()
        finally:
            self._attribute_depth -= 1

    def parse_optional_attribute(self) -> Attribute | None:
        return self._nested(super().parse_optional_attribute)

    def _parse_location(self) -> LocationAttr:
        self._location_start = self._current_token
        return self._nested(super()._parse_location)

    def _parse_alias_def(self) -> None:
        name, start, self._deepest_attribute = self._current_token.text, self.pos, 0
        super()._parse_alias_def()
        text = self.lexer.input.content[start : self.pos]
        used = [self._aliases[word] for word in _ALIAS.findall(text) if word in self._aliases]
        size = len(text) + sum(alias.characters for alias in used)
        depth = self._deepest_attribute + max((alias.depth for alias in used), default=0)
        if size > MAX_ALIAS_CHARACTERS:
            self.raise_error(
                f"an alias may stand for at most {MAX_ALIAS_CHARACTERS} characters", start
            )
        if depth > MAX_ATTRIBUTE_DEPTH:
            self.raise_error(_TOO_DEEP, start)
        self._aliases[name] = _Extent(size, depth)

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start, type_ = self.pos, super()._parse_optional_integer_or_float_type()
        if isinstance(type_, IntegerType) and type_.bitwidth > MAX_INTEGER_WIDTH:
            self.raise_error(f"an integer has at most {MAX_INTEGER_WIDTH} bits", start)
        return type_

    def _parse_dense_literal_type(self) -> Any:
        start, type_ = self.pos, super()._parse_dense_literal_type()
        if math.prod(type_.get_shape()) > MAX_DENSE_ELEMENTS:
            self.raise_error(f"a dense constant has at most {MAX_DENSE_ELEMENTS} elements", start)
        return type_

    def resolve_operand(self, operand: UnresolvedOperand, type: Attribute) -> SSAValue:
        # xDSL would wait for a later definition, and report its absence at the end of the file.
        defined_value(self, operand)
        return super().resolve_operand(operand, type)

    def parse_operation(self) -> Operation:
        start = self.pos
        op = self._located(super().parse_operation)
        if isinstance(op.location, UnknownLoc):
            op.location = location_of(self.position_at(start))
        return op

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        self._depth += 1
        if self._depth > MAX_REGION_DEPTH:
            self.raise_error(f"regions may nest at most {MAX_REGION_DEPTH} deep")
        region = super().parse_optional_region(arguments)
        self._depth -= 1
        return region

    def _get_op_by_name(self, name: str) -> type[Operation]:
        op = self.ctx.get_optional_op(name, dialect_stack=["builtin", "func"])
        if op is None:
            hint = suggestion(name, (known.name for known in self.ctx.loaded_ops))
            start = self.lexer.input.content.rfind(name, 0, self.pos)
            self.raise_error(f"unknown op '{name}'{hint}", max(start, 0))
        return op


def plain_text(text: str) -> str:
    """Text as an editor saved it, without a byte order mark and with line feeds as line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_module(text: str, file: str = "<string>", context: Context | None = None) -> ModuleOp:
    """Parses IR text without verifying it. Raises `CompileError`."""
    if len(text) > MAX_IR_CHARACTERS:
        raise CompileError(f"IR is limited to {MAX_IR_CHARACTERS} characters", Position(file, 1))
    with deep_recursion():
        return _LocatingParser(context or new_context(), text, file).parse_file()


class _Printer(Printer):
    def print_op(self, op: Operation) -> None:
        try:
            super().print_op(op)
        except CompileError:
            raise
        except Exception as error:  # The op may be a plugin's.
            message = f"the printer of '{op.name}' failed: {summary_of(error)}"
            raise CommonInner(message, position_of(op)) from error

    def print_string_literal(self, string: str) -> None:
        """Prints a string, with its surrogates as the bytes of a file's name that they are."""
        self.print_bytes_literal(string.encode(errors="surrogateescape"))

    def print_bytes_literal(self, bytestring: bytes) -> None:
        """Prints bytes as xDSL does, but fast enough for a table."""
        self.print_string(f'"{bytestring.decode("latin-1").translate(_ESCAPES)}"')

    def print_operation_type(self, op: Operation) -> None:
        """Prints the type without xDSL's location, which in an `scf.while` would be mid-op."""
        self.print_function_type(op.operand_types, op.result_types)

    def print_op_with_default_format(self, op: Operation) -> None:
        super().print_op_with_default_format(op)
        if self.print_debuginfo:
            self.print_string(" ")
            self.print_attribute(op.location)


def print_module(module: ModuleOp, *, generic: bool = False, locations: bool = False) -> str:
    """The text of a module. Only the generic form can show an invalid one."""
    stream = io.StringIO()
    with deep_recursion():
        _Printer(stream, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"


def print_attribute(attribute: Attribute) -> str:
    _Printer(stream := io.StringIO()).print_attribute(attribute)
    return stream.getvalue()
