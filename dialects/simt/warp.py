"""Votes, reductions and shuffles among a warp's active lanes. Bit `k` of a mask is lane `k`."""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr, i1, i32
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import F16_F32, FLOATS, X32, X64
from pypto_mlir.dialects.effects import CONTROL, Effects
from pypto_mlir.dialects.simt.base import PredicatedOp, ThreadOp
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.errors import OutOfRange

SEGMENT_SIZES = (1, 2, 4, 8, 16, 32)
SHUFFLED = (*X32, *X64, *FLOATS)


class CollectiveOp(PredicatedOp, ABC):
    """An op whose result depends on which lanes are active, so that no pass may move it."""

    def effects(self) -> Effects:
        return [CONTROL.write()]


@irdl_op_definition
class BallotOp(CollectiveOp):
    """The mask of the active lanes whose `predicate` is true.

    ```mlir
    %voters = simt.ballot %is_positive : i32
    ```
    """

    name = "simt.ballot"

    predicate = operand_def()
    result = result_def(i32)

    def verify_(self) -> None:
        self.check_element("predicate", self.predicate, i1)


@irdl_op_definition
class InMaskOp(ThreadOp):
    """Whether `lanes` has the bit of the thread's lane: the inverse of `simt.ballot`.

    ```mlir
    %is_active = simt.in_mask %lanes : i1
    ```
    """

    name = "simt.in_mask"

    lanes = operand_def(i32)
    result = result_def()

    traits = traits_def(Pure())

    def verify_(self) -> None:
        self.check_element("result", self.result, i1)


class ReduceKind(Enum):
    ADD = auto()
    MAX = auto()
    MIN = auto()


@irdl_attr_definition
class ReduceKindAttr(KeywordAttr[ReduceKind]):
    name = "simt.reduce_kind"


@irdl_op_definition
class ReduceOp(CollectiveOp):
    """The sum, maximum or minimum over the active lanes.

    Lanes 16 apart are combined first, then 8, 4, 2 and 1, and each step rounds to the dtype.
    Integers wrap. A maximum or a minimum ignores NaNs, unless all are.

    ```mlir
    %total = simt.reduce %value kind(add) : f32
    ```
    """

    name = "simt.reduce"
    DTYPES: ClassVar = (*X32, *F16_F32)

    value = operand_def()
    kind = prop_def(ReduceKindAttr)
    unsigned = opt_prop_def(UnitAttr)
    result = result_def()

    def verify_(self) -> None:
        self.check_dtype(self.dtype_of(self.value))
        self.check_element("result", self.result, self.value.type)


class ShuffleKind(Enum):
    INDEX = auto()
    UP = auto()
    DOWN = auto()
    XOR = auto()

    @property
    def suffix(self) -> str:
        """How the language's names of this shuffle end."""
        return "" if self is ShuffleKind.INDEX else f"_{self.name.lower()}"


@irdl_attr_definition
class ShuffleKindAttr(KeywordAttr[ShuffleKind]):
    name = "simt.shuffle_kind"


@irdl_op_definition
class ShuffleOp(CollectiveOp):
    """The `value` of another lane in the thread's aligned segment of `width` lanes.

    From the place `r` in the segment, the source is `control % width` for `index`, and
    `r - control`, `r + control` or `r ^ control` for the other kinds. It is the thread itself where
    `up` or `down` leaves the segment.

    `width` is a power of two up to 32. `control` is in 0..31, and below `width` for `xor`. If a
    run-time value breaks that, or the source is not active, the thread gets its own value, and
    checked mode reports it. Only the control of `index` is still taken modulo `width`.

    ```mlir
    %partner = simt.shuffle %value, %c16, %c32 kind(xor) : f32
    ```
    """

    name = "simt.shuffle"
    DTYPES: ClassVar = SHUFFLED

    value = operand_def()
    control = operand_def()
    width = operand_def()
    kind = prop_def(ShuffleKindAttr)
    result = result_def()

    @property
    def source_name(self) -> str:
        return f"simt.warp_shfl{self.kind.data.suffix}"

    def verify_(self) -> None:
        self.check_dtype(self.dtype_of(self.value))
        self.check_element("result", self.result, self.value.type)
        self.check_element("control", self.control, i32)
        self.check_element("width", self.width, i32)
        control, width = constant_int(self.control), constant_int(self.width)
        if width is not None and width not in SEGMENT_SIZES:
            self.reject(f"has the width {width}; use 1, 2, 4, 8, 16 or 32", OutOfRange)
        limit = (self.kind.data is ShuffleKind.XOR and width) or WARP_SIZE
        if control is not None and not 0 <= control < limit:
            self.reject(f"has the control {control}, which must be in [0, {limit - 1}]", OutOfRange)
