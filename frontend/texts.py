"""The source text that a function was loaded from.

Python keeps none, and the file may have changed since. So a file is read as soon as one of its
functions is seen, and a text counts only if compiling it gives the function's bytecode.
"""

import __future__

import ast
import linecache
import os
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.errors import NotSupported, Position
from pypto_mlir.frontend.libraries import is_users

_FUTURE_FLAGS = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag
_LONGEST_TABLE_OF_HELPERS = 256


class Parsed(NamedTuple):
    node: ast.FunctionDef
    lines: list[str]
    """The lines of the whole file."""
    statement: ast.stmt
    """The top-level statement that holds the node."""

    @property
    def outer_statements(self) -> list[ast.AST]:
        """The statements around the node, innermost first."""
        found = _statements_in(self.statement)
        return [s for s in reversed(found) if self.node in _statements_in(s)[1:]]


class _Text:
    """One version of a file or a notebook cell."""

    def __init__(self, file: str, text: str) -> None:
        self.file, self.text = file, text
        self.lines = [f"{line}\n" for line in text.split("\n")]
        self._compiled: dict[Hashable, dict[tuple[str, int], CodeType]] = {}

    @cached_property
    def _functions(self) -> dict[str, list[tuple[ast.FunctionDef, ast.stmt]]]:
        """The text's functions by name, each with the top-level statement that holds it."""
        functions: dict[str, list[tuple[ast.FunctionDef, ast.stmt]]] = {}
        for statement in ast.parse(self.text).body:
            for node in _statements_in(statement):
                if isinstance(node, ast.FunctionDef):
                    functions.setdefault(node.name, []).append((node, statement))
        return functions

    def find(
        self, code: CodeType, namespace: dict[str, Any], *, moved: bool, digits: int
    ) -> Parsed | None:
        """The definition that compiles to `code`: at the same line, or with `moved` at another."""
        wanted, flags = _without_positions(code, digits), code.co_flags & _FUTURE_FLAGS
        with suppress(SyntaxError, ValueError):
            for node, statement in self._functions.get(code.co_name, ()):
                if (first_line(node) != code.co_firstlineno) == moved and any(
                    _without_positions(made, digits) == wanted
                    for made in self._code(node, statement, flags, namespace)
                ):
                    return Parsed(node, self.lines, statement)
        return None

    def _code(
        self, node: ast.FunctionDef, statement: ast.stmt, flags: int, namespace: dict[str, Any]
    ) -> Iterator[CodeType]:
        """The code of a definition, in each way in which its text may have been compiled."""

        def compiled(source: Any, optimize: int = -1) -> CodeType:
            options = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            return compile(source, self.file, "exec", options, dont_inherit=True, optimize=optimize)

        def by_pytest() -> CodeType:
            tree, config = ast.parse(self.text), getattr(loader, "config", None)
            namespace["@pytest_ar"].rewrite_asserts(tree, self.text.encode(), self.file, config)
            return compiled(tree)

        loader: Any = namespace.get("__loader__")
        ways: dict[Hashable, Callable[[], CodeType]] = {
            "whole": lambda: compiled(self.text),
            # A notebook compiles each statement alone, which changes calls of imported names.
            statement: lambda: compiled(ast.Module([statement], [])),
        }
        if "@pytest_ar" in namespace:
            ways["pytest"] = by_pytest
        elif isinstance(loader, SourceFileLoader):  # An import hook may instrument the code.
            ways["hook"] = lambda: loader.source_to_code(self.text.encode(), self.file)
        # Bytecode may have been compiled without its asserts, or its docstrings too.
        ways |= {level: partial(compiled, self.text, level) for level in (1, 2)}
        for way, make in ways.items():
            if (way, flags) not in self._compiled:
                self._compiled[way, flags] = _functions_in(make)
            if made := self._compiled[way, flags].get((node.name, first_line(node))):
                yield made
        # IPython's autoreload compiles a function by itself, from text that it has rewritten.
        if made := _functions_in(lambda: compiled(ast.unparse(node))).get((node.name, 1)):
            yield made


def _statements_in(statement: ast.AST) -> list[ast.AST]:
    """A statement and all those inside it. Unlike `ast.walk`, this skips the many expressions."""
    found = [statement]
    for node in found:
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            found += getattr(node, block, ())
    return found


def first_line(node: ast.FunctionDef) -> int:
    return min(part.lineno for part in (node, *node.decorator_list))


def _functions_in(make: Callable[[], CodeType]) -> dict[tuple[str, int], CodeType]:
    """The code objects that `make` compiles, by name and first line."""
    try:
        return {(code.co_name, code.co_firstlineno): code for code in nested_code(make())}
    except Exception:  # Then the text was not compiled in this way.
        return {}


_text = lru_cache(maxsize=64)(_Text)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """A code object, and those of all the functions, classes and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _without_positions(value: Any, digits: int) -> Any:
    """Code, or one of its constants, in a form that is equal for the same program."""
    if isinstance(value, CodeType):
        bare = value.replace(co_firstlineno=1, co_linetable=b"", co_consts=())
        return bare, _without_positions(value.co_consts, digits)
    if isinstance(value, tuple | frozenset):
        return type(value)(_without_positions(item, digits) for item in value)
    return type(value), f"{value:.{digits}g}" if isinstance(value, float | complex) else value


def _reliable_digits(one: float = 1.0, sliver: float = 2.0**-60) -> int:
    """The reliable digits of a float literal: fewer if this thread does not round to nearest."""
    return 17 if one - sliver == one == one + sliver else 14


@dataclass
class _Origin:
    texts: list[_Text]
    """The texts that the code's file held when the code was first seen, the likeliest first."""
    digits: int = field(default_factory=_reliable_digits)
    parsed: Parsed | None = None


_origins: dict[int, _Origin] = {}
"""The origin of each code object, by `id`, since those from different files may be equal."""


def _current_texts(file: str, namespace: dict[str, Any]) -> list[_Text]:
    versions = [linecache.getlines(file, namespace)]
    if os.path.isfile(file):  # `checkcache` would miss an edit that keeps the size and the time.
        versions.insert(0, linecache.updatecache(file, namespace))
    return [_text(file, text) for text in dict.fromkeys(map("".join, versions)) if text]


def _origin(function: FunctionType, neighbours: Iterable[CodeType] = ()) -> _Origin:
    """The origin of a function's code. The first one seen of a module settles the others' too."""
    own = function.__code__
    if id(own) not in _origins:
        texts = _current_texts(own.co_filename, function.__globals__)
        values = list(function.__globals__.values())
        siblings = (value.__code__ for value in values if type(value) is FunctionType)
        for outer in (own, *neighbours, *siblings):
            if outer.co_filename == own.co_filename and id(outer) not in _origins:
                for code in nested_code(outer):
                    if id(code) not in _origins:
                        _origins[id(code)] = _Origin(texts)
                        weakref.finalize(code, _origins.pop, id(code), None).atexit = False
    return _origins[id(own)]


def remember(
    function: FunctionType, enclosing: Iterable[CodeType], captured: dict[str, Any]
) -> None:
    """Reads the files of a function and of the helpers that it names, before they are edited.

    `enclosing` is the code around the function, and `captured` has that code's locals.
    """
    _origin(function, enclosing)
    seen = set[tuple[int, frozenset[str]]]()
    pending: list[tuple[Any, frozenset[str]]] = [(function, frozenset())]
    while pending:
        value, names = pending.pop()
        kind, parts = type(value), []
        if (visit := (id(value), frozenset() if kind is FunctionType else names)) in seen:
            continue
        seen.add(visit)
        if kind is FunctionType and (value is function or is_users(value)):
            _origin(value)
            codes = nested_code(value.__code__)
            names = frozenset(n for code in codes for n in (*code.co_names, *code.co_freevars))
            parts = [scope.get(name) for scope in (value.__globals__, captured) for name in names]
            parts += (value.__defaults__, vars(value).get("__wrapped__"))
        elif kind is ModuleType or (issubclass(kind, type) and is_users(value)):
            parts = [vars(value).get(name) for name in names]
        elif kind is staticmethod:
            parts = [value.__func__]
        elif kind in (dict, list, tuple) and len(value) <= _LONGEST_TABLE_OF_HELPERS:
            parts = list(value.values() if kind is dict else value)
        pending += ((part, names) for part in parts)


def is_same_program(code: CodeType, other: CodeType) -> bool:
    """Whether `other` was loaded from the same place and text as `code`, which has been parsed."""
    if code != other or code.co_filename != other.co_filename:
        return False
    # Annotations of locals leave no trace in bytecode, and yet convert a kernel's scalars.
    origin = _origins.get(id(code))
    if origin is None or origin.parsed is None:
        return True
    texts = _origins[id(other)].texts if id(other) in _origins else None
    texts = texts or _current_texts(other.co_filename, {})
    return bool(texts) and texts[0].lines == origin.parsed.lines


def parsed(function: FunctionType) -> Parsed:
    """The syntax tree of the code that a function has now."""
    code, origin, namespace = function.__code__, _origin(function), function.__globals__
    if origin.parsed:
        return origin.parsed
    texts = origin.texts
    # Python has shown the file's warnings already.
    with warnings.catch_warnings(action="ignore"), deep_recursion():
        for _ in range(2):  # The file as it was first seen, and then as it is now.
            for moved in (False, True):
                for text in texts:
                    if found := text.find(code, namespace, moved=moved, digits=origin.digits):
                        origin.parsed = found
                        return found
            texts = _current_texts(code.co_filename, namespace)
    position = Position(code.co_filename, code.co_firstlineno)
    if os.path.isfile(code.co_filename) and code.co_name != "<lambda>":
        raise NotSupported(
            f"the source of '{function.__name__}' has changed since Python loaded it, so it does "
            "not match the function; reload the module or restart Python, and if that does not "
            "help, delete the stale bytecode in __pycache__",
            position,
        )
    raise NotSupported(
        f"the source of '{function.__name__}' is not available; kernels and their helpers are "
        "compiled from source, so write it with `def` in a file or a notebook cell",
        position,
    )
