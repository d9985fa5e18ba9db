"""The signatures under which a kernel author may call a function: one for each overload."""

import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import reduce
from inspect import Parameter, Signature
from itertools import product
from operator import or_
from typing import Any

from pypto_mlir.frontend.operation import OPERATIONS
from pypto_mlir.frontend.simt.definitions import SimtFunction
from pypto_mlir.runtime.jit import Kernel, jit

Decorated = typing.TypeVar("Decorated")
"""The function under a decorator."""

_ONLY_REFUSED = {"pl.range": "keywords", "pl.matmul": "bias_tile"}
"""Parameters that exist only so that a mistake gets a better message."""
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _binder(function: Any) -> Any:
    """The binder that matches the arguments of an operation or a call form, or else None."""
    is_function = inspect.isfunction(function)
    return inspect.getclosurevars(function).nonlocals.get("binder") if is_function else None


def _is_required(parameter: Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind not in _VARIADIC


def _is_option(parameter: Parameter) -> bool:
    """Whether a `vf` operation finds the argument by its type, wherever it stands."""
    classes = [cls for cls in alternatives(parameter.annotation) if isinstance(cls, type)]
    return any(issubclass(cls, Enum | bool) for cls in classes)


def _by_keyword(parameter: Parameter, name: str | None = None) -> Parameter:
    return parameter.replace(name=name or parameter.name, kind=Parameter.KEYWORD_ONLY)


def _result(annotation: Any) -> Any:
    """The return type for a stub. A union becomes `Any`, or each use of it would be an error."""
    items = typing.get_args(annotation)
    if len(alternatives(annotation)) > 1 or ... in items:
        return Any
    return tuple[tuple(map(_result, items))] if items else annotation


def _parameters(binder: Any) -> list[Parameter]:
    """An operation's parameters as callers see them.

    It takes None for any default, and a `vf` one any operand by keyword.
    """
    parameters = [p for p in binder.parameters.values() if p.name != _ONLY_REFUSED.get(binder.name)]
    is_bound_by_python = any(p.kind in _VARIADIC for p in parameters)
    for index, parameter in enumerate(parameters):
        if parameter.default is not parameter.empty and not is_bound_by_python:
            parameter = parameter.replace(annotation=parameter.annotation | None)
        if binder.loose and parameter.kind is Parameter.POSITIONAL_ONLY:
            parameter = parameter.replace(kind=Parameter.POSITIONAL_OR_KEYWORD)
        parameters[index] = parameter
    return parameters


def _spellings(
    parameters: list[Parameter], aliases: Mapping[str, str]
) -> Iterator[list[Parameter]]:
    """The parameters under each choice of names for the required ones, the newest first."""
    taken = {parameter.name for parameter in parameters}
    older = {
        p.name: [a for a in aliases if aliases[a] == p.name and a not in taken] for p in parameters
    }
    optional = [_by_keyword(p, a) for p in parameters if not _is_required(p) for a in older[p.name]]
    choices = [[p.name, *older[p.name]] if _is_required(p) else [p.name] for p in parameters]
    for names in product(*choices):
        form, is_past_keyword = list[Parameter](), False
        for parameter, name in zip(parameters, names, strict=True):
            is_past_keyword |= name != parameter.name
            form.append(_by_keyword(parameter, name) if is_past_keyword else parameter)
        yield form + optional


def _options_by_position(parameters: list[Parameter]) -> Iterator[list[Parameter]]:
    """The form in which the options of a `vf` operation follow its operands, in any order."""
    operands = [p for p in parameters if _is_required(p) and not _is_option(p)]
    others = [p for p in parameters if p not in operands]
    if any(_is_option(p) or p.kind is Parameter.KEYWORD_ONLY for p in others):
        either = reduce(or_, (parameter.annotation for parameter in others))
        yield [
            *(parameter.replace(kind=Parameter.POSITIONAL_ONLY) for parameter in operands),
            Parameter("option", Parameter.POSITIONAL_ONLY, annotation=either),
            Parameter("options", Parameter.VAR_POSITIONAL, annotation=either),
            *(
                _by_keyword(p).replace(default=... if _is_required(p) else p.default)
                for p in others
                if p.kind not in _VARIADIC
            ),
        ]


def _operation_forms(binder: Any) -> Iterator[list[Parameter]]:
    parameters = _parameters(binder)
    neighbours = map(_binder, vars(sys.modules[binder.function.__module__]).values())
    forms = [b for b in neighbours if b and b is not binder and b.name.split()[0] == binder.name]
    for form in forms:
        # The operation itself reads the options by which it chooses between its call forms.
        options = [p for p in parameters if p.kind is Parameter.KEYWORD_ONLY]
        own = [option for option in options if option.name not in form.parameters]
        yield from _spellings([*_parameters(form), *own], form.aliases)
    if not forms:
        spellings = list(_spellings(parameters, binder.aliases))
        yield from spellings
        if binder.name.startswith("pl.simt.atomic_"):  # A subscript stands for the first two.
            yield [parameters[0].replace(annotation=float), *parameters[2:]]
        if binder.loose:
            yield from _options_by_position(spellings[0])


def _decorator_forms(function: Callable[..., Any]) -> Iterator[Signature]:
    """The signatures of `@decorator`, and of `@decorator(...)` if it has options."""
    target, *options = inspect.signature(function).parameters.values()
    taken, result = (Callable, Kernel) if function is jit else (Decorated, Decorated)
    bare = target.replace(annotation=taken, default=target.empty)
    if function is not jit and any(option.name == "max_threads" for option in options):
        # With that option the result is an entry, which takes a subscript.
        limited = [
            o.replace(annotation=int, default=o.empty) if o.name == "max_threads" else o
            for o in options
        ]
        yield Signature(limited, return_annotation=Callable[[Callable], SimtFunction])
    yield Signature([bare, *options], return_annotation=result)
    if options:
        absent = target.replace(annotation=None)
        yield Signature([absent, *options], return_annotation=Callable[[taken], result])


def is_decorator(value: Any) -> bool:
    parameters = inspect.signature(value).parameters if inspect.isfunction(value) else {}
    return value not in OPERATIONS and next(iter(parameters), "") in ("function", "target")


def overloads(function: Callable[..., Any]) -> Sequence[Signature]:
    """The overloads of an operation or a decorator."""
    if function not in OPERATIONS:
        return list(_decorator_forms(function))
    result = _result(inspect.signature(function).return_annotation)
    forms = _operation_forms(_binder(function))
    return [Signature(form, return_annotation=result) for form in forms]
