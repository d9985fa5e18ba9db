"""`vf-fuse-squeeze-stores`: compacting lanes straight into memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import CONTROL, SPECIAL_REGISTERS, touched_state
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.passes.rewriting import erase


@dataclass(frozen=True)
class FuseSqueezeStoresPass(ModulePass):
    """Replace a `vf.squeeze` whose only use is the next `vf.squeeze_store` by `vf.compress_store`.

    That is a compress store, which a host can do directly. To compress a register, it has to go
    through memory.
    """

    name = "vf-fuse-squeeze-stores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for squeeze in ops_of_type(op, vf.SqueezeOp):
            if squeeze.mask is not None and (store := _only_store(squeeze)):
                Builder.before(store).op(vf.CompressStoreOp, store.base, squeeze.src, squeeze.mask)
                erase(store)
                erase(squeeze)


def _only_store(squeeze: vf.SqueezeOp) -> vf.SqueezeStoreOp | None:
    """The result's one user, if that is the store that takes this op's pending count."""
    use, later = squeeze.result.get_unique_use(), squeeze.next_op
    if use is None or squeeze.mode.data is not vf.SqueezeMode.STORE_REG:
        return None
    # After an exit that skips the store, the count must still be pending.
    while later and touched_state(later).isdisjoint((SPECIAL_REGISTERS, CONTROL)):
        later = later.next_op
    return later if isinstance(later, vf.SqueezeStoreOp) and later is use.operation else None
