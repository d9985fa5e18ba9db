"""Line tables: the debug scopes that MLIR needs to turn locations into LLVM's `DILocation`s.

MLIR's `ensure-debug-info-scope-on-llvm-func` would give every function a scope. Here a run-time
helper gets none, so that LLVM gives its inlined code the line of the call in the kernel.
"""

import os
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.parsing import print_attribute
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import Position

_INLINED_FUNCTION = "<helper>"
"""The name of an inlined function in a backtrace. A location does not hold the real one."""
_NO_LINE = 0
"""DWARF's line or column of code that has none."""


def _quoted(text: str) -> str:
    """A string literal. DWARF ends a string at a NUL, and assembly a comment at a line break."""
    return print_attribute(StringAttr(text.translate({0: "\\0", 10: "\\n", 13: "\\r"})))


def _number(line_or_column: int) -> int:
    return line_or_column if 0 <= line_or_column < (1 << 31) else _NO_LINE


def _outermost(position: Position) -> Position:
    while position.caller:
        position = position.caller
    return position


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


@dataclass(frozen=True)
class _Subprogram:
    """A function's debug scope, and the file that it is in."""

    alias: str
    file: str


class LineTables:
    """The scoped locations of one module, as aliases in MLIR's text."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._folder = _working_folder()
        self._unit: str | None = None

    def definitions(self) -> list[str]:
        """The lines that define the aliases given out so far. They go before the module."""
        return [f"{alias} = {text}" for text, alias in self._aliases.items()]

    def locations_in(self, function: Operation) -> dict[Operation, str]:
        """The location of a function and of each op in it, or none if no op has a position."""
        positions = {op: position_of(op) for op in ops_in(function)}
        own_lines = [_outermost(position) for position in positions.values() if position]
        if not own_lines:
            return {}
        file, name = own_lines[0].file, function.properties["sym_name"]
        assert isinstance(name, StringAttr)
        start = Position(file, min(line.line for line in own_lines if line.file == file), _NO_LINE)
        scope = self._subprogram(name.data, start)
        positions[function] = start
        # LLVM refuses a call with no location at all in a function that has a scope.
        nowhere = Position(file, _NO_LINE, _NO_LINE)
        aliases = {
            p: self._location(p or nowhere, scope) for p in dict.fromkeys(positions.values())
        }
        return {op: f" loc({aliases[position]})" for op, position in positions.items()}

    def _alias(self, text: str) -> str:
        return self._aliases.setdefault(text, f"#debug{len(self._aliases)}")

    def _file(self, name: str) -> str:
        folder = "" if os.path.isabs(name) else self._folder
        return self._alias(f"#llvm.di_file<{_quoted(name)} in {_quoted(folder)}>")

    def _subprogram(self, name: str, start: Position) -> _Subprogram:
        file, line = self._file(start.file), _number(start.line)
        if self._unit is None:
            # With `LineTablesOnly`, gdb would break in only one of the functions that have a line.
            self._unit = self._alias(
                "#llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C, "
                f'file = {file}, producer = "pypto-mlir", isOptimized = true, '
                "emissionKind = Full>"
            )
        alias = self._alias(
            f"#llvm.di_subprogram<compileUnit = {self._unit}, scope = {file}, "
            f"name = {_quoted(name)}, file = {file}, line = {line}, scopeLine = {line}, "
            'subprogramFlags = "Definition|Optimized", type = #llvm.di_subroutine_type<>>'
        )
        return _Subprogram(alias, start.file)

    def _location(self, position: Position, function: _Subprogram) -> str:
        if position.caller is None:
            return self._scoped(position, function)
        inlined = self._subprogram(_INLINED_FUNCTION, Position(position.file, _NO_LINE))
        callee, caller = self._scoped(position, inlined), self._location(position.caller, function)
        return self._alias(f"loc(callsite({callee} at {caller}))")

    def _scoped(self, position: Position, function: _Subprogram) -> str:
        """A location in a function's scope. LLVM takes the file from the scope alone."""
        scope = function.alias
        if position.file != function.file:
            scope = self._alias(
                f"#llvm.di_lexical_block_file<scope = {scope}, "
                f"file = {self._file(position.file)}, discriminator = 0>"
            )
        line, column = _number(position.line), _number(position.column)
        return self._alias(f'loc(fused<{scope}>["":{line}:{column}])')
