"""`import pypto`, served by pypto-mlir where the vendor's package is not installed."""

import sys
from typing import TYPE_CHECKING

from pypto_mlir.runtime import standins

if TYPE_CHECKING:
    from pypto_mlir.runtime.standins import options as options

standins.serve_pypto(sys.modules[__name__])
del sys, standins, TYPE_CHECKING
