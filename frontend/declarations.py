"""The values of a kernel's annotations, as they were when it was defined.

`from __future__ import annotations` and Python 3.14 put off evaluating them, and by the first
launch a loop may have given their names other values.
"""

import ast
import sys
from contextlib import suppress
from typing import Any

from pypto_mlir.errors import NotSupported
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.texts import nested_code

RESULT = "return"
"""The name under which the return annotation is kept."""

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)


def _assigned(statement: ast.AST) -> set[str]:
    """The variables that a loop or a function binds in its own scope."""
    names, globals_, nodes = set[str](), set[str](), list(ast.iter_child_nodes(statement))
    for node in nodes:
        match node:
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.Global():
                globals_.update(node.names)
            case _ if not isinstance(node, _SCOPES):
                nodes += ast.iter_child_nodes(node)
    return names - globals_


def _as_written(source: Source) -> dict[str, Any]:
    """Each annotation of a function: its value, or its text."""
    try:
        annotations = source.function.__annotations__
    except Exception:  # Python 3.14 evaluates all at once, so the others are lost with it.
        nodes = (node for node in ast.walk(source.node.args) if isinstance(node, ast.arg))
        return {node.arg: ast.unparse(node.annotation) for node in nodes if node.annotation}
    return dict(annotations)


class Declarations:
    """The annotations of a function's parameters, evaluated as early as they can be.

    One that cannot be evaluated yet, since it names a class below it, is tried again later.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values = _as_written(source)
        self._bound: dict[str, Any] = {}
        self._names_in_text: dict[str, set[str]] = {}
        for name in self._values:
            with suppress(Exception):  # The launch will report it.
                self[name]

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Any:
        value = self._values.get(name)
        for _ in range(2):  # An annotation may be both postponed and quoted.
            if isinstance(value, str):
                value = self._evaluate(value, self._names_in_text.setdefault(name, set()))
        if name in self._values and not isinstance(value, str):
            self._values[name] = value
        return value

    def check_names(self, parameter: ast.arg) -> None:
        """Refuses a postponed annotation whose variables were gone when the decorator came."""
        source, in_text = self._source, self._names_in_text.get(parameter.arg, set())
        postponed = set(in_text)
        if sys.version_info >= (3, 14):
            postponed.update(node.id for node in ast.walk(parameter) if isinstance(node, ast.Name))
        if not postponed:
            return
        lost, is_innermost = set[str](), True
        for outer in source.outer_statements:
            if isinstance(outer, ast.FunctionDef):
                lost |= (in_text & _assigned(outer)) - source.enclosing.keys()
                is_innermost = False
            elif (
                isinstance(outer, ast.For | ast.While)
                and is_innermost
                and source.was_decorated_late
            ):
                lost |= postponed & _assigned(outer)
        if lost:
            raise NotSupported(
                f"the postponed annotation of '{parameter.arg}' needs the value that "
                f"'{min(lost)}' had at the def, which is gone; put @pl.jit on the def itself"
            )

    def _evaluate(self, text: str, names: set[str]) -> Any:
        """Evaluates an annotation's text, and adds the names that it uses to `names`."""
        code = compile(text.strip(), "<annotation>", "eval", dont_inherit=True)
        names.update(name for part in nested_code(code) for name in part.co_names)
        for scope in self._source.scopes:
            self._bound = {name: scope[name] for name in names if name in scope} | self._bound
        return eval(code, dict(self._bound))
