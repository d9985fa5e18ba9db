"""Serves the language under the vendor's module names."""

import sys
from types import ModuleType

from pypto_mlir import language, vendor_errors
from pypto_mlir.runtime import specialization_keys
from pypto_mlir.runtime.vendor import import_hooks, platform


def _module(name: str, **members: object) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members, __path__=[])
    return module


def install(root: ModuleType | None = None, *, force: bool = False) -> None:
    """Fills `sys.modules` with `pypto_pro` and its submodules, and arranges the shims."""
    root = root or _module("pypto_pro")
    names = vars(language)
    vars(root).update(
        {name: names[name] for name in names if name.startswith("DT_") or name == "DataType"},
        __path__=[],
    )
    modules = {
        "pypto_pro": root,
        "pypto_pro._errors": vendor_errors,
        "pypto_pro.language": language,
        "pypto_pro.language.distribute": language.distribute,
        "pypto_pro.language.parser": vendor_errors,
        "pypto_pro.language.parser.diagnostics": vendor_errors,
        "pypto_pro.language.parser.diagnostics._exceptions": vendor_errors,
        "pypto_pro.runtime": _module("pypto_pro.runtime", jit=language.jit),
        "pypto_pro.runtime.platform": platform,
        "pypto_pro.runtime.tilingkey": specialization_keys,
    }
    sys.modules.update(modules)
    for name, module in modules.items():
        parent, _, attribute = name.rpartition(".")
        if parent:
            setattr(modules[parent], attribute, module)
    import_hooks.install(force=force)
