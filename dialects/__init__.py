"""The `vf`, `pl`, `simt` and `check` dialects, and how to parse and verify IR that uses them."""

from pypto_mlir.dialects import irdl_finder

irdl_finder.guard()
