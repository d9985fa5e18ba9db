"""Translating kernels without a launch, which would have given their shapes and keys."""

import operator
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from pypto_mlir.errors import CompileError, InvalidType, NameNotFound, NotSupported, suggestion
from pypto_mlir.frontend import annotations
from pypto_mlir.frontend.kernel import Translation
from pypto_mlir.frontend.parameters import Parameter
from pypto_mlir.releases import meanings
from pypto_mlir.runtime.jit import Kernel
from pypto_mlir.runtime.launch.arguments import about_argument, check_shape, logical_shape
from pypto_mlir.runtime.settings import pinned_release


def _check_is_kernel(kernel: object) -> None:
    if isinstance(kernel, Kernel):
        return
    message = f"expected a @pl.jit kernel, not {type(kernel).__name__}"
    if isinstance(kernel, FunctionType):
        message += "; a kernel is decorated, and has a tensor or a typed scalar as a parameter"
    raise InvalidType(message)


def _by_name(what: str, given: object) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InvalidType(f"{what} must be a dict whose keys are names, not {given!r}")
    return given


def _checked_shape(parameter: Parameter, given: Any) -> list[int]:
    try:
        shape = [operator.index(extent) for extent in given]
    except TypeError:
        message = f"the shape of '{parameter.name}' must be a sequence of integers"
        raise InvalidType(message, parameter.position) from None
    try:
        check_shape(parameter.extents_for(shape), shape)
    except CompileError as error:
        raise about_argument(error, parameter.name, parameter.position) from None
    assert isinstance(parameter.annotation, annotations.Tensor)
    if meanings.PACKED_AXIS.meaning_in(pinned_release()) is meanings.PackedAxis.BYTES:
        return list(logical_shape(tuple(shape), parameter.annotation.dtype))
    return shape


def _checked_shapes(
    kernels: Sequence[Kernel], shapes: Mapping[str, Any], example: str
) -> dict[str, list[int]]:
    static = [p for kernel in kernels for p in kernel.definition.parameters if p.has_static_axes]
    names = {parameter.name for parameter in static}
    for name in shapes:
        if name not in names:
            raise NameNotFound(f"no parameter '{name}' has STATIC extents{suggestion(name, names)}")
    checked: dict[str, list[int]] = {}
    for parameter in static:
        if (name := parameter.name) not in shapes:
            raise NotSupported(
                f"'{name}' has STATIC extents, which are known only at a launch; "
                f"give them as in {example.format(name)}",
                parameter.position,
            )
        checked[name] = _checked_shape(parameter, shapes[name])
    return checked


def _resolved_keys(kernels: Sequence[Kernel], keys: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The compile-time names that each kernel declares, with their values."""
    given = [kernel.key_schema.split(keys) if kernel.key_schema else [] for kernel in kernels]
    resolved = [dict(k.resolve_keys(groups)) for k, groups in zip(kernels, given, strict=True)]
    names = {name for groups in given for group in groups for name in group}
    for name in keys:
        if name not in names:
            raise NameNotFound(
                f"'{name}' is neither a field of a tiling key nor a parameter with a datatype key"
                f"{suggestion(name, names)}"
            )
    return resolved


def translations(
    kernels: Sequence[Kernel], shapes: object, keys: object, example: str
) -> list[Translation]:
    """The IR of each kernel. Every shape and every key must serve at least one of them.

    `example` is a format that shows how the user gives the shape of the parameter `{}`.
    """
    for kernel in kernels:
        _check_is_kernel(kernel)
    checked = _checked_shapes(kernels, _by_name("shapes", shapes), example)
    resolved = _resolved_keys(kernels, _by_name("keys", keys))
    return [
        kernel.definition.translate(checked, own, release=pinned_release())
        for kernel, own in zip(kernels, resolved, strict=True)
    ]
