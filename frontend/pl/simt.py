"""The `pl.simt` namespace, whose functions can be defined but not called.

A file's other kernels then still work.
"""

from typing import Any, NoReturn

from pypto_mlir.errors import NotSupported


class UnsupportedName(NotSupported, AttributeError):
    """The error for a name that the language has, but this compiler does not implement."""


class _SimtFunction:
    refusal = "'{}' is a SIMT function, and those are not supported"

    def __init__(self, function: Any) -> None:
        self.__name__ = function.__name__

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotSupported(self.refusal.format(self.__name__))

    __getitem__ = __call__


def function(target: Any = None, /, *, max_threads: int | None = None) -> Any:
    """Makes a function a SIMT function. A kernel that calls one is refused."""
    return _SimtFunction if target is None else _SimtFunction(target)


def __getattr__(name: str) -> Any:
    raise UnsupportedName(f"pl.simt.{name} is not supported: SIMT functions cannot be compiled")
