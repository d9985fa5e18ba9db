"""What a pass calls to enable a client."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.instrumentation import is_access, is_register_access, is_sync, subscribe
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.pl.hints import drop_hints

_MERGED_OPS = (pl.FusedOp, pl.ComputeIntoOp, vf.CompressStoreOp)


def subscribe_all(module: ModuleOp, client: str) -> None:
    """Makes a client observe each kernel, loop, access and sync of a module.

    Call it just before `convert-to-vector-llvm`, since other passes add and replace such ops. Only
    with `optimize=false` or in checked mode are the loops still those that the author wrote.
    """
    undo_elision(module)
    for op in ops_in(module):
        is_region = isinstance(op, pl.KernelOp | scf.ForOp | scf.WhileOp)
        if is_region or is_access(op) or is_register_access(op) or is_sync(op):
            subscribe(op, client)


def undo_elision(module: ModuleOp) -> None:
    """Undoes copy elision and fusion, if any: a client needs each op to run once, on its bytes."""
    if any(isinstance(op, _MERGED_OPS) or "borrows" in op.properties for op in ops_in(module)):
        drop_hints(module)
