"""Cooperative groups inside a warp.

A thread holds such a group as an `i32` with a bit for the lane of each member. The rank of a member
is the number of those in lower lanes.
"""

from abc import ABC
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.irdl import Operand, irdl_op_definition, operand_def, prop_def, result_def

from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.effects import CONTROL, SYNCHRONIZATION, Effects
from pypto_mlir.dialects.simt.warp import SEGMENT_SIZES, SHUFFLED, CollectiveOp, ShuffleKindAttr
from pypto_mlir.errors import OutOfRange


@irdl_op_definition
class SegmentOp(CollectiveOp):
    """The group of the aligned run of `size` lanes around the thread, active or not.

    `size` is an `i64` and a power of two up to 32, which divides the `i32` `parent_size`. Any other
    size at run time gives the whole warp, and checked mode reports it.

    ```mlir
    %group = simt.segment %c8, %threads : i32
    ```
    """

    name = "simt.segment"
    SOURCE_NAME: ClassVar = "simt.tiled_partition"

    size = operand_def()
    parent_size = operand_def()
    result = result_def()

    def verify_(self) -> None:
        self.check_element("size", self.size, i64)
        self.check_element("parent's size", self.parent_size, i32)
        self.check_element("result", self.result, i32)
        if (size := constant_int(self.size)) is not None and size not in SEGMENT_SIZES:
            self.reject(f"has the size {size}; use 1, 2, 4, 8, 16 or 32", OutOfRange)


class GroupOp(CollectiveOp, ABC):
    """An op of a group's `members`. Checked mode reports a member that exists and is not active."""

    if TYPE_CHECKING:  # xDSL puts a subclass's operands first, so each defines this itself.
        members: Operand

    def verify_(self) -> None:
        self.check_element("members", self.members, i32)


class GroupVoteOp(GroupOp, ABC):
    """Gives a mask from the members' predicates. A member that is not active counts as false."""

    members = operand_def()
    predicate = operand_def()
    result = result_def()

    def verify_(self) -> None:
        super().verify_()
        self.check_element("predicate", self.predicate, i1)
        self.check_element("result", self.result, i32)


@irdl_op_definition
class GroupBallotOp(GroupVoteOp):
    """A bit for the rank of each member whose predicate is true.

    ```mlir
    %ranks = simt.group_ballot %group, %is_positive : i32
    ```
    """

    name = "simt.group_ballot"
    SOURCE_NAME: ClassVar = "a group's any, all or ballot"


@irdl_op_definition
class PartitionOp(GroupVoteOp):
    """The group of the members that exist, and whose predicate is the same as the thread's own."""

    name = "simt.partition"
    SOURCE_NAME: ClassVar = "simt.binary_partition"


@irdl_op_definition
class GroupShuffleOp(GroupOp):
    """The `value` of another member, chosen by rank with the `i64` `control`.

    From the rank `r`, the source is `control` modulo the group's size for `index`, and
    `r - control`, `r + control` or `r ^ control` for the other kinds. The thread gets its own value
    if there is no such rank, or if that member is not active.

    ```mlir
    %first = simt.group_shuffle %group, %value, %c0 kind(index) : f32
    ```
    """

    name = "simt.group_shuffle"
    DTYPES: ClassVar = SHUFFLED

    members = operand_def()
    value = operand_def()
    control = operand_def()
    kind = prop_def(ShuffleKindAttr)
    result = result_def()

    @property
    def source_name(self) -> str:
        return f"a group's shfl{self.kind.data.suffix}"

    def verify_(self) -> None:
        super().verify_()
        self.check_dtype(self.dtype_of(self.value))
        self.check_element("control", self.control, i64)
        self.check_element("result", self.result, self.value.type)


@irdl_op_definition
class GroupSyncOp(GroupOp):
    """A barrier among the members. They run together, so it matters only to checked mode.

    ```mlir
    simt.group_sync %group
    ```
    """

    name = "simt.group_sync"
    SOURCE_NAME: ClassVar = "a group's sync"

    members = operand_def()

    def effects(self) -> Effects:
        return [SYNCHRONIZATION.write(), CONTROL.write()]
