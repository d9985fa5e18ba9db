"""The types of a SIMT function's values: a scalar, or once it is vectorised, one for each lane."""

from typing import Any

from xdsl.dialects.builtin import VectorType, i64
from xdsl.ir import Attribute
from xdsl.irdl import AttrSetConstraint

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.placement import in_simt_function
from pypto_mlir.errors import InvalidType

WARP_SIZE = 32


def warp_of(element: Any) -> Attribute:
    return VectorType(element, [WARP_SIZE])


def is_warp(type_: Attribute) -> bool:
    return isinstance(type_, VectorType) and type_.get_shape() == (WARP_SIZE,)


def element_of(type_: Any) -> Attribute:
    """The type of one thread's value."""
    return type_.element_type if is_warp(type_) else type_


INDEX = AttrSetConstraint(frozenset({i64, warp_of(i64)}))
"""The constraint on an `i64` operand of an op that `check_warps` verifies."""


def check_warps(op: Op) -> None:
    """Verifies a scalar op of `pl`, which in a SIMT function may work on whole warps instead."""
    types = (*op.operand_types, *op.result_types)
    warp = next(filter(is_warp, types), None)
    if warp and not (all(map(is_warp, types)) and in_simt_function(op) and not op.regions):
        op.reject(f"works on scalars, not {warp}", InvalidType)
