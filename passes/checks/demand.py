"""Which lanes of a register matter. Kernels load and compute garbage in the others."""

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.builder import Builder

_READ_ONLY_ACTIVE_LANES = (
    vf.LanewiseOp,
    vf.CompareOp,
    vf.ReduceOp,
    vf.AsTypeOp,
    vf.ExpSubOp,
    vf.SqueezeOp,
    vf.StoreBlocksOp,
    vf.StoreAlignOp,
)
_DEPTH = 8


def _uncast(mask: SSAValue) -> SSAValue:
    return _uncast(mask.owner.src) if isinstance(mask.owner, vf.MaskCastOp) else mask


def is_all_true(mask: SSAValue | None, spacing: int) -> bool:
    bits = None if mask is None else vf.known_bits(mask)
    lanes = range(0, vf.REGISTER_BYTES, spacing)
    return mask is None or (bits is not None and bits.issuperset(lanes))


def _demanded_mask(register: SSAValue) -> SSAValue | None:
    """A mask outside which no lane of `register` has any effect, if its uses show one."""
    size, masks = vf.dtype_of(register).size, set[SSAValue]()
    level = {register}
    for _ in range(_DEPTH):
        uses, level = [(value, use.operation) for value in level for use in value.uses], set()
        for value, user in uses:
            if isinstance(user, vf.BitCastOp) and vf.dtype_of(user.result).size == size:
                level.add(user.result)
            elif isinstance(user, vf.SelectOp) and user.rhs is not value:
                masks.add(_uncast(user.condition))
            elif not _reads_lane_by_lane(user, value, size):
                return None
            elif not is_all_true(mask := getattr(user, "mask", None), size):
                assert mask is not None
                masks.add(_uncast(mask))
            elif isinstance(user, vf.LanewiseOp):
                level.add(user.result)
            else:
                return None
    mask = masks.pop() if len(masks) == 1 and not level else None
    return mask if mask is not None and isinstance(mask.type, vf.MaskType) else None


def _reads_lane_by_lane(user: Operation, value: SSAValue, size: int) -> bool:
    return (
        isinstance(user, _READ_ONLY_ACTIVE_LANES)
        and not isinstance(user, vf.FullOp)
        and user.mask_spacing == size
        and getattr(user, "merge", None) is not value
    )


def after_demand(op: Operation) -> tuple[Builder, SSAValue | None]:
    """A builder after `op`, and the mask of the lanes of its result that matter, if one is known.

    The builder is further on if the mask is made later, but never past a store or a barrier.
    """
    result = op.results[0]
    mask, last = _demanded_mask(result), op
    if mask is not None and not _is_defined_before(mask, op):
        while last is not mask.owner and last.next_op and not _orders_memory(last.next_op):
            last = last.next_op
        if last is not mask.owner:
            mask, last = None, op
    builder = Builder(InsertPoint.after(last), op.location)
    wanted = vf.mask_type(vf.dtype_of(result).size)
    if mask is not None and mask.type != wanted:
        mask = builder.value(vf.MaskCastOp, mask, to=wanted)
    return builder, mask


def _is_defined_before(value: SSAValue, op: Operation) -> bool:
    maker = value.owner
    if isinstance(maker, Block):
        return maker.find_ancestor_op_in_block(op) is not None
    holder = maker.parent and maker.parent.find_ancestor_op_in_block(op)
    return holder is not None and maker.is_before_in_block(holder)


def _orders_memory(op: Operation) -> bool:
    is_store = isinstance(op, vf.AddressingOp) and not op.results
    return is_store or isinstance(op, vf.MemBarOp) or bool(op.regions)
