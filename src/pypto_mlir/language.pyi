"""The kernel language: `import pypto_mlir.language as pl`."""

from pypto_pro.language import *
