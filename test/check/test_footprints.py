"""The table of what each op reads and writes."""

from pypto_mlir.dialects import pl
from pypto_mlir.passes.checks.footprints import has_footprint

# A vector function accounts for its own accesses, a dump is no part of the kernel's work, and
# checked mode announces no store.
EXEMPT = {pl.CallOp, pl.DumpDataOp, pl.ExpectStoreOp}


def test_every_op_on_a_pipe_has_a_footprint():
    piped = {op for op in pl.PL.operations if issubclass(op, pl.PipedOp)}
    assert set(filter(has_footprint, pl.PL.operations)) == piped - EXEMPT
