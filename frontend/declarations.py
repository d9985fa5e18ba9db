"""The values of a kernel's annotations, as they were when it was defined.

`from __future__ import annotations` and Python 3.14 put off evaluating them, and by the first
launch a loop may have given their names other values.
"""

import ast
from contextlib import suppress
from typing import Any

from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.texts import nested_code


def _as_written(source: Source) -> dict[str, Any]:
    """The annotation of each parameter that has one: its value, or its text."""
    try:
        annotations = source.function.__annotations__
    except Exception:  # Python 3.14 evaluates all at once, so the others are lost with it.
        nodes = (node for node in ast.walk(source.node.args) if isinstance(node, ast.arg))
        return {node.arg: ast.unparse(node.annotation) for node in nodes if node.annotation}
    return {name: value for name, value in annotations.items() if name != "return"}


class Declarations:
    """One that cannot be evaluated yet, since it names a class below it, is tried again later."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values = _as_written(source)
        self._bound: dict[str, Any] = {}
        for name in self._values:
            with suppress(Exception):  # The launch will report it.
                self[name]

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Any:
        value = self._values.get(name)
        for _ in ("postponed", "quoted"):
            if isinstance(value, str):
                value = self._evaluate(value)
        if name in self._values and not isinstance(value, str):
            self._values[name] = value
        return value

    def _evaluate(self, text: str) -> Any:
        code = compile(text.strip(), "<annotation>", "eval", dont_inherit=True)
        names = {name for part in nested_code(code) for name in part.co_names}
        for scope in self._source.scopes:
            self._bound = {name: scope[name] for name in names if name in scope} | self._bound
        return eval(code, dict(self._bound))
