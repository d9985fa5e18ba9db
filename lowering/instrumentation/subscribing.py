"""What a pass calls to enable a client."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.instrumentation import is_access, is_register_access, is_sync, subscribe
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.pl.hints import drop_hints

_OBSERVED_OPS = (pl.KernelOp, scf.ForOp, scf.WhileOp, simt.LaunchOp)
_MERGED_OPS = (pl.FusedOp, pl.ComputeIntoOp, vf.CompressStoreOp)


def subscribe_all(module: ModuleOp, client: str) -> None:
    """Makes a client observe each kernel, loop, access, sync and SIMT launch of a module.

    Call it just before `convert-to-vector-llvm`, since other passes add and replace such ops. Only
    with `optimize=false` or in checked mode are the loops still those that the author wrote. What
    threads do is seen only by a client that is a `ThreadObserver` too.
    """
    undo_elision(module)
    functions = [function for function in module.ops if not isinstance(function, simt.FuncOp)]
    for op in [op for function in functions for op in ops_in(function)]:
        if isinstance(op, _OBSERVED_OPS) or is_access(op) or is_register_access(op) or is_sync(op):
            subscribe(op, client)


def undo_elision(module: ModuleOp) -> None:
    """Undoes copy elision and fusion, if any: a client needs each op to run once, on its bytes."""
    if any(isinstance(op, _MERGED_OPS) or "borrows" in op.properties for op in ops_in(module)):
        drop_hints(module)
