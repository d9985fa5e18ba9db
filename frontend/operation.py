"""The decorator that makes a Python function an operation of the kernel language.

An operation is an ordinary function that emits IR. Its signature is the public one, and its
annotations are checked against the arguments, so that the function sees only what it declares.
"""

import inspect
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from enum import Enum, auto
from functools import cached_property, wraps
from typing import Any, NoReturn, TypeVar

from xdsl.ir import Attribute, SSAValue

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import TileSpec
from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    NotSupported,
    suggestion,
)
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import current_emitter, emitter
from pypto_mlir.frontend.scalars import check_not_host_data
from pypto_mlir.frontend.values import Constant, ConvTile, Scalar, as_list, describe

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Domain(Enum):
    KERNEL = auto()
    VECTOR_FUNCTION = auto()
    SIMT = auto()
    ANYWHERE = auto()
    """Allowed in kernels and vector functions, and on constants also in host code."""


class Target(typing.Protocol):
    """The left side of the assignment whose value is the running operation."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def held_values(self, part: int | None = None) -> list[Any]:
        """The values that earlier assignments may have left in the target. This is no read.

        `part` picks one of several names.
        """
        ...

    @property
    def may_hold_a_value(self) -> bool:
        """Whether an assignment of the target name may reach this point."""
        ...

    def follow(self, type_: Attribute, view: Callable[[Any], SSAValue]) -> SSAValue:
        """Applies `view` to what the target name holds at run time, or gives zero if nothing."""
        ...

    def old_value(self, complaint: str) -> Any:
        """The target name's value. If it has none, raises an error starting with `complaint`."""


current_target = ContextVar[Target]("target")


class Call(typing.Protocol):
    """The call of the running operation, as it is written."""

    def has_keyword(self, keyword: str) -> bool: ...

    def argument_text(self, position: int, keyword: str) -> str:
        """The source of the argument that was given at this position or under this keyword."""
        ...


current_call = ContextVar[Call]("call")


class _Binder:
    def __init__(
        self, function: Callable[..., Any], name: str, aliases: Mapping[str, str], loose: bool
    ) -> None:
        self.function, self.name, self.aliases, self.loose = function, name, aliases, loose

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def refuse(self, complaint: str) -> NoReturn:
        shown = [p.replace(annotation=p.empty, default=p.empty) for p in self.parameters.values()]
        raise InvalidArgument(f"{self.name} {complaint}; it takes {inspect.Signature(shown)}")

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if any(parameter.kind in _VARIADIC for parameter in self.parameters.values()):
            try:
                inspect.signature(self.function).bind(*arguments, **keywords)
            except TypeError as error:
                self.refuse(str(error))
            self._check_release(keywords, (*arguments, *keywords.values()))
            return self.function(*arguments, **keywords)
        given = self._bind_positions(arguments)
        for keyword, value in keywords.items():
            name = keyword if keyword in self.parameters else self.aliases.get(keyword, keyword)
            if name not in self.parameters:
                hint = suggestion(keyword, self.parameters)
                self.refuse(
                    f"got the unknown keyword '{keyword}'{f' ({hint[2:]})' if hint else ''}"
                )
            if self.parameters[name].kind is inspect.Parameter.POSITIONAL_ONLY and not self.loose:
                self.refuse(f"takes '{name}' by position, not as a keyword")
            if name in given:
                self.refuse(f"got two values for '{name}'")
            given[name] = value
        self._check_release((*given, *keywords), given.values())
        positional, options = list[Any](), dict[str, Any]()
        for name, parameter in self.parameters.items():
            value = given.get(name)
            if value is None and parameter.default is not parameter.empty:
                value = parameter.default
            elif name not in given:
                self.refuse(f"is missing the required argument '{name}'")
            else:
                value = self._check(parameter, value)
            if parameter.kind is _KEYWORD_ONLY:
                options[name] = value
            else:
                positional.append(value)
        return self.function(*positional, **options)

    def _check_release(self, names: Iterable[str], values: Iterable[Any]) -> None:
        portability.check_name(self.name)
        for name in names:
            portability.check_name(f"{self.name}({name}=)")
        portability.check_members(values)

    def _bind_positions(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        operands = [p.name for p in self.parameters.values() if p.kind is not _KEYWORD_ONLY]
        free = list(self.parameters) if self.loose else operands
        if len(arguments) > len(free):
            self.refuse(f"got {len(arguments)} positional arguments, which is too many")
        given: dict[str, Any] = {}
        rest: list[Any] = []
        for value in arguments:
            # The order of options changed between releases, so enums and bools go by type.
            typed = (
                n for n in free if n not in given and type(value) in _classes(self.parameters[n])
            )
            if self.loose and isinstance(value, Enum | bool) and (name := next(typed, None)):
                given[name] = value
            else:
                rest.append(value)
        return given | dict(zip((name for name in free if name not in given), rest, strict=False))

    def _check(self, parameter: inspect.Parameter, value: Any) -> Any:
        classes = _classes(parameter)
        if Any in classes:
            return value
        if isinstance(value, Constant) and Constant not in classes:
            value = value.value
        if tuple in classes:
            value = as_list(value)
        is_stray_bool = isinstance(value, bool) and bool not in classes and Scalar not in classes
        if isinstance(value, classes) and not is_stray_bool:
            return value
        check_not_host_data(value if not isinstance(value, str) else None)
        nouns = [_noun(cls) for cls in classes if cls not in (type(None), ConvTile)]
        if Scalar in classes:
            nouns = [n for n in nouns if not n.startswith("a constant") and n != Scalar.NOUN] + [
                "a scalar"
            ]
        raise InvalidType(
            f"{self.name} needs {' or '.join(nouns)} for '{parameter.name}', "
            f"but got {describe(value)}"
        )


def _classes(parameter: inspect.Parameter) -> tuple[Any, ...]:
    annotation = parameter.annotation
    members = (
        typing.get_args(annotation) if isinstance(annotation, types.UnionType) else [annotation]
    )
    return tuple(typing.get_origin(member) or member for member in members)


_NOUNS = {
    int: "a constant integer",
    float: "a constant float",
    bool: "a constant bool",
    str: "a string",
    tuple: "a list",
    DataType: "a dtype",
    TileSpec: "a pl.TileType",
}


def _noun(cls: type) -> str:
    return _NOUNS.get(cls) or getattr(cls, "NOUN", f"a member of pl.{cls.__name__}")


def _check_domain(name: str, domain: Domain) -> None:
    if domain is Domain.SIMT and not current_emitter():
        raise RuntimeError(f"{name} works only in SIMT code, and cannot be called from Python")
    if domain is Domain.ANYWHERE:
        return
    kind = emitter().kind
    if domain is Domain.SIMT and kind is not FunctionKind.SIMT:
        raise InvalidOperation(
            f"{name} can only be used in SIMT code; move it to a function under "
            '@pl.vector_function(mode="simt", max_threads=...) and launch that'
        )
    if domain is Domain.VECTOR_FUNCTION and kind is not FunctionKind.VECTOR:
        raise InvalidOperation(f"{name} can only be used inside @pl.vector_function")
    if domain is Domain.KERNEL and kind is not FunctionKind.KERNEL:
        raise NotSupported(f"{name} is not supported inside {kind.value}")


def _declare(
    prefix: str, domain: Domain, aliases: Mapping[str, str]
) -> Callable[[FunctionT], FunctionT]:
    def decorate(function: FunctionT) -> FunctionT:
        name = f"{prefix}.{function.__name__}"
        binder = _Binder(function, name, aliases, loose=domain is Domain.VECTOR_FUNCTION)

        @wraps(function)
        def operation(*arguments: Any, **keywords: Any) -> Any:
            _check_domain(name, domain)
            return binder.call(arguments, keywords)

        OPERATIONS[operation] = name
        return typing.cast(FunctionT, operation)

    return decorate


OPERATIONS: dict[Callable[..., Any], str] = {}
"""Every operation, and its public name."""


def pl_operation(
    domain: Domain = Domain.KERNEL, prefix: str = "pl", **aliases: str
) -> Callable[[FunctionT], FunctionT]:
    """Declares a `pl` operation. Each alias maps an older keyword to a parameter."""
    return _declare(prefix, domain, aliases)


def vf_operation(**aliases: str) -> Callable[[FunctionT], FunctionT]:
    """Declares a `vf` operation, whose operands and options may all go by position or keyword."""
    return _declare("vf", Domain.VECTOR_FUNCTION, {"mask": "preg", **aliases})


def call_form(name: str, **aliases: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declares one of several signatures that the operation `name` chooses between."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        binder = _Binder(function, name, aliases, loose=False)
        return lambda *arguments, **keywords: binder.call(arguments, keywords)

    return decorate


class UnknownName(InvalidOperation, AttributeError):
    """The error for an operation that does not exist."""


def missing_name(prefix: str, name: str, known: Mapping[str, Any]) -> AttributeError:
    """The error for a name that a namespace lacks."""
    public = [key for key, value in known.items() if key[0] != "_" and not inspect.ismodule(value)]
    return UnknownName(
        f"unknown operation '{prefix}.{name}'{suggestion(name, public, f'{prefix}.')}"
    )
