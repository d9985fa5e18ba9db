"""Import hooks for the packages that a script written for the device expects.

Nothing is imported until the script asks for it, and an installed package always wins.
"""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from pypto_mlir.runtime import device, torch_npu_standin, torch_standin


class options:
    """`pypto.options`: settings for the device's compiler, as a decorator or a context manager."""

    def __init__(self, name: str = "", **settings: Any) -> None:
        pass

    def __call__(self, function: Any) -> Any:
        return function

    def __enter__(self) -> "options":
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def _fill_torch_npu(module: ModuleType) -> None:
    torch_npu_standin.fill(module)
    sys.modules["torch_npu.npu"] = device


_STAND_INS: dict[str, Callable[[ModuleType], None]] = {
    "pypto": lambda module: vars(module).update(options=options),
    "torch_npu": _fill_torch_npu,
}


class _StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        package = sys.modules.get(fullname.rpartition(".")[0])
        if fullname.startswith("torch_npu.") and getattr(package, "__loader__", None) is self:
            # `from torch_npu import x` would replace the text of a ModuleNotFoundError.
            raise ImportError(str(device.NoStandIn(fullname)), name=fullname)
        if fullname not in _STAND_INS:
            return None
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        _STAND_INS[module.__name__](module)


class _AfterTorch(importlib.abc.MetaPathFinder):
    """Lets the other finders find torch, and patches it as soon as it has loaded."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != "torch":
            return None
        others = (
            finder
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        )
        spec = next(
            filter(None, (finder.find_spec(fullname, path, target) for finder in others)), None
        )
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                load(module)
                if module.__name__ == "torch":
                    torch_standin.install(module)

            spec.loader.exec_module = load_and_patch
        return spec


def install(*, force: bool = False) -> None:
    """With `force`, the stand-ins are used even where the device's packages are installed."""
    if any(isinstance(finder, _StandIns) for finder in sys.meta_path):
        return
    has_real_npu = not force and importlib.util.find_spec("torch_npu") is not None
    sys.meta_path.insert(0 if force else len(sys.meta_path), _StandIns())
    if has_real_npu:
        return
    if sys.modules.get("torch"):
        torch_standin.install(sys.modules["torch"])
    else:
        sys.meta_path.insert(0, _AfterTorch())
