"""Fails unless upstream MLIR parses and verifies each file, with no unregistered ops."""

import sys
from pathlib import Path

from mlir import ir

for path in sys.argv[1:]:
    with ir.Context() as context:
        context.allow_unregistered_dialects = False
        ir.Module.parse(Path(path).read_text()).operation.verify()
