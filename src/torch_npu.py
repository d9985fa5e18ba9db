"""`import torch_npu`, served by pypto-mlir where the vendor's package is not installed."""

import sys
from typing import TYPE_CHECKING

from pypto_mlir.runtime import standins

if TYPE_CHECKING:
    from pypto_mlir.runtime.npu.torch_npu import *  # noqa: F403

    __version__: str

standins.serve_torch_npu(sys.modules[__name__])
del sys, standins, TYPE_CHECKING
