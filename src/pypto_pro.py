"""`import pypto_pro.language as pl`, served by pypto-mlir.

This is a single module, so that it shares no file with the vendor's package, and yields to that
package where both are installed.
"""

import sys

from pypto_mlir import vendor

vendor.install(sys.modules[__name__])
del sys, vendor
