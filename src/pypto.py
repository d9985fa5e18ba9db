"""`import pypto`, served by pypto-mlir where the vendor's package is not installed."""

import sys
from typing import TYPE_CHECKING

from pypto_mlir.runtime.vendor import import_hooks

if TYPE_CHECKING:
    from pypto_mlir.runtime.vendor.import_hooks import options as options
    from pypto_mlir.runtime.vendor.import_hooks import set_debug_options as set_debug_options

import_hooks.serve_pypto(sys.modules[__name__])
del sys, import_hooks, TYPE_CHECKING
