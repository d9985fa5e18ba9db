"""`import torch_npu`, served by pypto-mlir where the vendor's package is not installed."""

import sys
from typing import TYPE_CHECKING

from pypto_mlir.runtime.vendor import import_hooks

if TYPE_CHECKING:
    from pypto_mlir.runtime.npu.torch_npu import *  # noqa: F403

    __version__: str

import_hooks.serve_torch_npu(sys.modules[__name__])
del sys, import_hooks, TYPE_CHECKING
