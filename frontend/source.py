"""A function's syntax tree, and the names that it captures."""

import ast
import builtins
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any

from pypto_mlir.errors import NotSupported, Position

MISSING: Any = object()


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """The functions of a file, by name and by the line that their code objects report."""
    return {
        (node.name, min(part.lineno for part in (node, *node.decorator_list))): node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef)
    }


def _defining_locals(code: CodeType) -> dict[str, Any]:
    """A copy of the locals of the running functions whose text encloses `code`."""
    found: dict[str, Any] = {}
    frame = sys._getframe(1)
    while frame is not None:
        if any(constant is code for constant in frame.f_code.co_consts):
            if frame.f_locals is frame.f_globals:
                break
            found, code = {**frame.f_locals, **found}, frame.f_code
        frame = frame.f_back
    return found


class Source:
    def __init__(self, function: FunctionType, *, just_defined: bool = False) -> None:
        """With `just_defined`, the locals around the definition are captured as they are now.

        A closure would not do: a name used only in a string annotation is in no cell.
        """
        self.function = function
        self.name = function.__name__
        code = function.__code__
        self.file = code.co_filename
        self._snapshot = _defining_locals(code) if just_defined else {}
        if just_defined:
            linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, function.__globals__)

    @cached_property
    def node(self) -> ast.FunctionDef:
        code = self.function.__code__
        try:
            return _definitions("".join(self._lines))[code.co_name, code.co_firstlineno]
        except (KeyError, SyntaxError, ValueError):
            raise NotSupported(
                f"the source of '{self.name}' is not available; kernels and their helpers are "
                "compiled from source, so write it with `def` in a file or a notebook cell",
                Position(self.file, code.co_firstlineno),
            ) from None

    def position(self, node: Any, caller: Position | None = None) -> Position:
        line = self._lines[node.lineno - 1]
        # The tree counts UTF-8 bytes, and editors count characters.
        column = (
            node.col_offset if line.isascii() else len(line.encode()[: node.col_offset].decode())
        )
        return Position(self.file, node.lineno, column + 1, caller)

    def text(self, node: ast.expr) -> str:
        """An expression as it is written, or put on one line if it has several."""
        if node.end_lineno != node.lineno:
            return ast.unparse(node)
        return self._lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)

    def _closure(self) -> Iterator[tuple[str, Any]]:
        cells = self.function.__closure__ or ()
        for name, cell in zip(self.function.__code__.co_freevars, cells, strict=True):
            try:
                yield name, cell.cell_contents
            except ValueError:  # The enclosing function has not assigned it.
                continue

    @property
    def enclosing(self) -> dict[str, Any]:
        return dict(self._closure()) | self._snapshot

    @property
    def scopes(self) -> tuple[Mapping[str, Any], ...]:
        """Where a name that is no local is looked up, in order."""
        return self.enclosing, self.function.__globals__, vars(builtins)
