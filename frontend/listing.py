"""The text of the statements that a translation has compiled, which later edits do not change."""

import ast
import re

from pypto_mlir.errors import Position
from pypto_mlir.frontend.observer import Observer
from pypto_mlir.frontend.source import lines_of
from pypto_mlir.frontend.walker import Frame

_BREAK_IN_BRACKETS = re.compile(r"(?<=[(\[])\n|\n(?=[)\]])")


class Listing(Observer):
    def __init__(self) -> None:
        self._texts = dict[tuple[str, int], str]()

    def enter(self, frame: Frame) -> None:
        source = frame.source
        line = source.node.lineno
        self._texts.setdefault((source.file, line), source.lines[line - 1].strip())

    def statement(self, frame: Frame, node: ast.stmt) -> None:
        source, lines = frame.source, lines_of(node)
        text = "\n".join(source.lines[line - 1].strip() for line in lines)
        text = _BREAK_IN_BRACKETS.sub("", text).replace("\n", " ")
        self._texts.update(((source.file, line), text) for line in lines)

    def text_at(self, position: Position) -> str:
        """The statement there on one line, without any body."""
        return self._texts.get((position.file, position.line), "")
