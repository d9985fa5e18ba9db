"""The definitions of SIMT functions. Nothing in one is checked until a kernel uses it."""

import ast
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, NoReturn

from pypto_mlir.dialects.simt import MAX_THREADS
from pypto_mlir.errors import InvalidOperation, InvalidType, NotSupported, OutOfRange, Position
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.captures import Check
from pypto_mlir.frontend.declarations import Declarations
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.recording import recorder
from pypto_mlir.frontend.source import Definition, Source
from pypto_mlir.frontend.values import describe, from_host
from pypto_mlir.releases import forms

__all__ = ["function"]


class SimtFunction:
    """An entry, which a kernel launches, or without `max_threads` a helper, which threads call."""

    def __init__(self, function: FunctionType, max_threads: Any, has_mode: bool) -> None:
        update_wrapper(self, function)
        self.definition = Definition(function)
        self.max_threads = max_threads
        self.has_mode = has_mode
        """Whether it is under `@pl.vector_function(mode=)`, which not every release has."""
        self._declared = function.__code__, Declarations(self.definition.source)

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise InvalidOperation(
            f"the SIMT function '{self.definition.source.name}' can only be used by a "
            "@pl.jit kernel"
        )

    __getitem__ = __call__

    @property
    def declarations(self) -> Declarations:
        if self._declared[0] is not (code := self.definition.function.__code__):
            self._declared = code, Declarations(self.definition.source)
        return self._declared[1]

    def use(self) -> tuple[Source, int | None]:
        """Checks the definition for the kernel under way. Gives its source and `max_threads`."""
        reads, user = recorder(), emitter().position
        source = reads.read(self, "{owner}.definition", check=Check.NOTHING).source
        if reads.read(self, "{owner}.has_mode", check=Check.NOTHING):
            portability.check(forms.SIMT_MODE)
        limit = reads.read(self, "{owner}.max_threads", check=Check.NOTHING)
        _check_parameters(source, user)
        return source, None if limit is None else checked_max_threads(limit, source, user)


def checked_max_threads(limit: Any, source: Source, user: Position | None = None) -> int:
    decorators = (node for node in source.node.decorator_list if isinstance(node, ast.Call))
    written = (node for call in decorators for node in call.keywords if node.arg == "max_threads")
    limit = from_host(limit)
    if type(limit) is int and 1 <= limit <= MAX_THREADS:
        return limit
    raise (OutOfRange if type(limit) is int else InvalidType)(
        f"the max_threads of '{source.name}' must be an int in [1, {MAX_THREADS}], not "
        f"{describe(limit)}",
        source.position(next(written, source.node), user),
    )


def _check_parameters(source: Source, user: Position) -> None:
    declared = source.node.args
    for noun, nodes in {
        "a * or ** parameter": [declared.vararg, declared.kwarg],
        "a keyword-only parameter": declared.kwonlyargs,
        "a positional-only parameter": declared.posonlyargs,
        "a default value": declared.defaults,
    }.items():
        for node in filter(None, nodes):
            raise NotSupported(
                f"the SIMT function '{source.name}' cannot have {noun}; give it plain "
                "parameters, and pass each of them",
                source.position(node, user),
            )


def decorate(target: Any, max_threads: Any, has_mode: bool) -> Any:
    """Makes a SIMT function, or without a `target` the decorator that does."""
    if target is None:
        return partial(decorate, max_threads=max_threads, has_mode=has_mode)
    if not isinstance(target, FunctionType):
        raise InvalidType(f"a SIMT function is made from a function, not {type(target).__name__}")
    return SimtFunction(target, max_threads, has_mode)


def function(target: Any = None, /, *, max_threads: int | None = None) -> Any:
    """Makes a function a SIMT function, as `@pl.vector_function(mode="simt")` does.

    With `max_threads`, at most 2048, it is an entry, which a kernel launches. Without, it is a
    helper, which threads call, and which may return one scalar.
    """
    if target is None and max_threads is None:
        raise InvalidType(
            "pl.simt.function() needs max_threads= for an entry; for a helper leave out the "
            "parentheses"
        )
    return decorate(target, max_threads, has_mode=False)
