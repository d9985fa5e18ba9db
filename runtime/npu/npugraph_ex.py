"""`torch.npu.npugraph_ex`, of which scripts need only `scope.limit_core_num`."""

import sys
from types import ModuleType
from typing import Any

from pypto_mlir.runtime.npu import limits, refusals

scope: Any = ModuleType("torch.npu.npugraph_ex.scope")
scope.limit_core_num = limits.limit_core_num


def serve_under(package: str) -> None:
    """Makes both modules importable from `torch.npu` or from `torch_npu.npu`."""
    modules = {"npugraph_ex": sys.modules[__name__], "npugraph_ex.scope": scope}
    for name, module in modules.items():
        sys.modules[f"{package}.{name}"] = module
        refusals.refuse_the_rest(module, f"torch.npu.{name}")
