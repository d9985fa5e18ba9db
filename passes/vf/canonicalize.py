"""`vf-canonicalize`: identities of masks and registers."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.passes.rewriting import Replacement, Rewrites, erase_dead_ops, rebuild

_mask_rules = Rewrites()
_identities = Rewrites()


@dataclass(frozen=True)
class CanonicalizePass(ModulePass):
    """Peephole folding of masks and register ops, followed by dead code elimination.

    It folds all-true and all-false masks, casts that cancel, `x ^ x`, `x & x`, `x | x`, double NOT
    and shifts by 0. An unused op that may fault stays.
    """

    name = "vf-canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        canonicalize(op)


def canonicalize(root: Operation) -> None:
    _mask_rules.apply(root)
    _identities.apply(root)
    erase_dead_ops(root)


def _uniform(mask: SSAValue | None, spacing: int) -> bool | None:
    """True or False if `mask` is known to say that of every lane of `spacing` bytes."""
    bits = None if mask is None else vf.known_bits(mask)
    if bits is None:
        return None
    lanes = {bit in bits for bit in range(0, vf.REGISTER_BYTES, spacing or 1)}
    return lanes.pop() if len(lanes) == 1 else None


@_mask_rules.on(vf.RegisterOp)
def _drop_true_mask(op: vf.RegisterOp, builder: Builder) -> Replacement:
    if op.predicate is not None and _uniform(op.predicate, op.mask_spacing):
        return rebuild(op, builder, mask=None)
    return None


@_mask_rules.on(vf.LanewiseOp)
def _fold_lanewise(op: vf.LanewiseOp, builder: Builder) -> Replacement:
    match _uniform(op.predicate, op.mask_spacing):
        case True:
            return rebuild(op, builder, mask=None, merge=None)
        case False:
            return builder.zero(op.result.type) if op.old is None else op.old


@_mask_rules.on(vf.CompareOp)
def _fold_compare(op: vf.CompareOp, builder: Builder) -> Replacement:
    if _uniform(op.mask, op.mask_spacing) is False:
        return builder.zero(op.result.type)
    return _drop_true_mask(op, builder)


@_mask_rules.on(vf.HistogramsOp)
def _fold_histograms(op: vf.HistogramsOp, builder: Builder) -> Replacement:
    return op.acc if _uniform(op.mask, 1) is False else _drop_true_mask(op, builder)


@_mask_rules.on(vf.SelectOp)
def _fold_select(op: vf.SelectOp, builder: Builder) -> Replacement:
    uniform = _uniform(op.condition, op.mask_spacing)
    if uniform or op.lhs is op.rhs:
        return op.lhs
    return op.rhs if uniform is False else None


@_mask_rules.on(vf.MaskCastOp)
def _fold_cast(op: vf.MaskCastOp, builder: Builder) -> Replacement:
    if op.src.type == op.result.type:
        return op.src
    if isinstance(inner := op.src.owner, vf.MaskCastOp):
        return builder.value(vf.MaskCastOp, inner.src, to=op.result.type)
    return None


@_mask_rules.on(vf.MaskAndOp, vf.MaskOrOp, vf.MaskXorOp, vf.MaskNotOp)
def _fold_mask_logic(op: vf.MaskBinaryOp | vf.MaskNotOp, builder: Builder) -> Replacement:
    empty = [vf.known_bits(operand) == frozenset() for operand in op.operands]
    if (
        empty[-1]
        or (isinstance(op, vf.MaskAndOp) and any(empty))
        or (isinstance(op, vf.MaskXorOp) and op.lhs is op.rhs)
    ):
        return builder.zero(op.result.type)
    return None


def _masked_copy(op: vf.LanewiseOp, value: SSAValue, builder: Builder) -> SSAValue:
    """What `op` gives when its active lanes come out as those of `value`."""
    if op.predicate is None:
        return value
    return builder.value(vf.SelectOp, value, builder.zero(value.type), op.predicate, to=value.type)


@_identities.on(vf.XorOp)
def _xor_with_itself(op: vf.XorOp, builder: Builder) -> Replacement:
    return builder.zero(op.result.type) if op.lhs is op.rhs else None


@_identities.on(vf.AndOp, vf.OrOp)
def _idempotent(op: vf.BinaryOp, builder: Builder) -> Replacement:
    return _masked_copy(op, op.lhs, builder) if op.lhs is op.rhs else None


@_identities.on(vf.NotOp)
def _double_not(op: vf.NotOp, builder: Builder) -> Replacement:
    # A lane that only the inner op masks off comes out as all ones.
    if isinstance(inner := op.src.owner, vf.NotOp) and inner.mask in (None, op.mask):
        return _masked_copy(op, inner.src, builder)
    return None


@_identities.on(vf.ShiftOp)
def _shift_by_zero(op: vf.ShiftOp, builder: Builder) -> Replacement:
    return _masked_copy(op, op.src, builder) if constant_int(op.count) == 0 else None


@_identities.on(vf.BitCastOp)
def _cast_to_itself(op: vf.BitCastOp, builder: Builder) -> Replacement:
    return op.src if op.src.type == op.result.type else None
