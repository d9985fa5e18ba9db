"""Refusals of the parts of `torch.npu` and `torch_npu` that have no shim."""

import importlib.abc
import sys
from enum import EnumType
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

from pypto_mlir.runtime.npu.probes import current_probe


class NoShim(NotImplementedError, AttributeError):
    """The error for a feature without a shim. As an `AttributeError`, it fails `hasattr`."""

    @classmethod
    def of(cls, feature: str) -> "NoShim":
        return cls(
            f"{feature} is not supported by pypto-mlir, whose npu device has torch's own "
            "operators, transfers, streams, events and graphs; docs/torch.md lists them"
        )


class Refusing:
    """A base for shims that have only some of the original's attributes."""

    def __getattr__(self, name: str) -> NoReturn:
        raise NoShim.of(f"{type(self).__name__}.{name}")


class RefusingEnumType(EnumType):
    def __getattr__(cls, name: str) -> NoReturn:
        raise NoShim.of(f"{cls.__name__}.{name}")


_EMPTY_PATH: list[str] = []


class _NoSubmodules(importlib.abc.MetaPathFinder):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        package, _, name = fullname.rpartition(".")
        if path is _EMPTY_PATH:
            try:
                getattr(sys.modules[package], name)
            except NoShim as error:  # `from x import y` would reword a ModuleNotFoundError.
                raise ImportError(str(error), name=fullname) from None


_NO_SUBMODULES = _NoSubmodules()


def refuse_the_rest(module: ModuleType, public_name: str) -> None:
    """Makes a module refuse the attributes and submodules that it lacks."""

    def refuse(name: str, /, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NoShim.of(f"{public_name}.{name}")

    def missing(name: str) -> Any:
        # A library imports the fused operators that it might use. Calling one is soon enough.
        if name.startswith("npu_") and (probe := current_probe()) and not probe.expects_failure:
            return partial(refuse, name)
        refuse(name)

    vars(module).update(__getattr__=missing, __path__=_EMPTY_PATH)
    if _NO_SUBMODULES not in sys.meta_path:
        sys.meta_path.append(_NO_SUBMODULES)
