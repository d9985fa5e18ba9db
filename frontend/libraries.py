"""Tests for who owns a function or class: the language, a library, or the user."""

import inspect
import sys
import sysconfig
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

_IMMUTABLE_TYPE = 1 << 8
"""CPython's type flag `Py_TPFLAGS_IMMUTABLETYPE`."""


@cache
def _library_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return (*folders, "<frozen")


def _is_library(file: str, namespace: dict[str, Any]) -> bool:
    if not file.startswith(_library_folders()):
        return False
    modules = (value.__name__ for value in list(namespace.values()) if inspect.ismodule(value))
    return not any(name.startswith("pypto") for name in modules)


def is_library_code(function: FunctionType) -> bool:
    """Whether the function is installed, and from a module that knows nothing of kernels."""
    return _is_library(function.__code__.co_filename, function.__globals__)


def is_of_the_language(value: Any) -> bool:
    """Whether this package defines a module, function or class, or else the value's class."""
    kind = type(value)
    if kind is FunctionType:
        module = value.__globals__.get("__name__")
    elif kind is ModuleType:
        module = vars(value).get("__name__")
    else:
        module = (value if issubclass(kind, type) else kind).__module__
    return str(module).startswith("pypto_mlir.")


def is_users(value: FunctionType | type) -> bool:
    """Whether a function or class is the user's own, and so may be edited or redefined."""
    if is_of_the_language(value):
        return False
    if isinstance(value, FunctionType):
        return not is_library_code(value)
    namespace = getattr(sys.modules.get(value.__module__), "__dict__", {})
    is_written_in_c = bool(value.__flags__ & _IMMUTABLE_TYPE)
    return not is_written_in_c and not _is_library(namespace.get("__file__") or "", namespace)
