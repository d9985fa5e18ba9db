"""Instrumentation for coverage: a `debug.cover` on each edge between a function's statements."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from pypto_mlir.dialects import debug
from pypto_mlir.frontend.observer import Loop, Observer
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.walker import Frame

BOUNDARY = 0
"""The line that stands for a function's entry and for its exit."""


class Edge(NamedTuple):
    """A step from one line of a function to another."""

    source: Source
    start: int
    end: int


def _has_no_code(statement: ast.stmt) -> bool:
    match statement:
        case ast.AnnAssign(target=ast.Name(), value=None):
            return True
    return False


class _FlowGraph:
    """The control-flow graph of a function's lines, as Python itself would run them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.next_line: dict[ast.stmt, int] = {}
        """Where each statement leads. For a branch or a loop, that is if its test fails."""
        self.body_line: dict[ast.stmt, int] = {}
        has_docstring = ast.get_docstring(source.node, clean=False) is not None
        self.first_line = self._add(source.node.body[has_docstring:], BOUNDARY, BOUNDARY, BOUNDARY)

    def _add(self, body: Sequence[ast.stmt], line: int, loop_top: int, loop_end: int) -> int:
        """Adds statements that are followed by `line`, and gives the line that they start at."""
        for node in reversed([node for node in body if not _has_no_code(node)]):
            match node:
                case ast.If():
                    self.body_line[node] = self._add(node.body, line, loop_top, loop_end)
                    line = self._add(node.orelse, line, loop_top, loop_end)
                case ast.For() | ast.While():
                    self.body_line[node] = self._add(node.body, node.lineno, node.lineno, line)
                case ast.With():
                    self.body_line[node] = self._add(node.body, line, loop_top, loop_end)
                case ast.Break():
                    line = loop_end
                case ast.Continue():
                    line = loop_top
                case ast.Return():
                    line = BOUNDARY
            self.next_line[node], line = line, node.lineno
        return line


class EdgeMarker(Observer):
    """Marks the edges that are compiled, and numbers them. All calls of a function share its own.

    A line has run if an edge into it has been taken, so one that faults counts and the next not.
    """

    def __init__(self) -> None:
        self.edges: dict[Edge, int] = {}
        self._graphs: dict[ast.FunctionDef, _FlowGraph] = {}
        self._reads_before: dict[ast.stmt, int] = {}
        self._is_foreign: dict[ast.stmt, bool] = {}

    def restart(self) -> None:
        self.edges.clear()

    def enter(self, frame: Frame) -> None:
        self._mark(frame, BOUNDARY, self._graph(frame).first_line)

    def statement(self, frame: Frame, node: ast.stmt) -> None:
        self._reads_before[node] = frame.foreign_reads
        self._is_foreign.pop(node, None)
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            self._mark(frame, node.lineno, self._graph(frame).next_line[node])

    def statement_end(self, frame: Frame, node: ast.stmt) -> None:
        graph = self._graph(frame)
        if node in graph.next_line and node not in graph.body_line:
            self._mark(frame, node.lineno, graph.next_line[node])

    def section(self, frame: Frame, node: ast.With) -> None:
        self._mark(frame, node.lineno, self._graph(frame).body_line[node])

    def arm(self, frame: Frame, node: ast.If | Loop, is_taken: bool) -> None:
        # A test of the other core's variables sees zeros here, so only that core's outcome counts.
        if not self._is_foreign.setdefault(node, frame.foreign_reads != self._reads_before[node]):
            graph = self._graph(frame)
            self._mark(frame, node.lineno, (graph.body_line if is_taken else graph.next_line)[node])

    def _graph(self, frame: Frame) -> _FlowGraph:
        if (node := frame.source.node) not in self._graphs:
            self._graphs[node] = _FlowGraph(frame.source)
        return self._graphs[node]

    def _mark(self, frame: Frame, start: int, end: int) -> None:
        if start != end:
            edge = Edge(self._graph(frame).source, start, end)
            frame.emitter.op(debug.CoverOp, edge=self.edges.setdefault(edge, len(self.edges)))
