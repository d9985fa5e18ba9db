"""The checker's ops in a SIMT function, which are vectorised with it.

An origin is an `i8` beside one of a thread's scalars. It is 0 if that is defined, and otherwise
names the cause. Of two origins, the higher one without sign is the graver.
"""

from abc import ABC
from enum import Enum, auto

from xdsl.dialects.builtin import StringAttr, i8, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
)

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.check.portability import AmbiguityAttr


class ThreadCheckOp(CheckOp, simt.PredicatedOp, ABC):
    """A check that only the active lanes take part in."""


@irdl_op_definition
class ThreadPortableOp(ThreadCheckOp):
    """Does what `check.portable` does, for a thread's `i64`.

    ```mlir
    check.thread_portable %floored, %truncated ambiguity(integer_division)
    ```
    """

    name = "check.thread_portable"

    ours = operand_def()
    theirs = operand_def()
    ambiguity = prop_def(AmbiguityAttr)

    def verify_(self) -> None:
        for value in (self.ours, self.theirs):
            self.check_element("values", value, i64)


class OriginOp(ThreadCheckOp, ABC):
    """An op that makes, moves or uses the origins of a thread's scalars."""

    def check_origins(self, *origins: SSAValue | None) -> None:
        for origin in filter(None, origins):
            self.check_element("origins", origin, i8)


class ElementOriginOp(OriginOp, ABC):
    """Works on the origin of the element of a tile that a thread accesses."""

    tile = operand_def(pl.TileType)
    row = operand_def()
    column = operand_def()

    def verify_(self) -> None:
        for index in (self.row, self.column):
            self.check_element("indices", index, i64)
        self.check_origins(*self.results, getattr(self, "origin", None))


@irdl_op_definition
class LoadOriginOp(ElementOriginOp):
    """The origin of what a thread reads from a tile.

    ```mlir
    %origin = check.load_origin %tile, %row, %column : i8
    ```
    """

    name = "check.load_origin"

    result = result_def()


@irdl_op_definition
class StoreOriginOp(ElementOriginOp):
    """Gives the element that a thread writes an origin.

    ```mlir
    check.store_origin %origin, %tile, %row, %column
    ```
    """

    name = "check.store_origin"

    origin = operand_def()


@irdl_op_definition
class UpdateOriginOp(ElementOriginOp):
    """Follows an atomic whose operands have `origin`. It spoils an element that is undefined.

    ```mlir
    check.update_origin %origin, %tile, %row, %column label("simt.atomic_add")
    ```
    """

    name = "check.update_origin"

    origin = operand_def()
    label = prop_def(StringAttr)


@irdl_op_definition
class ShuffleOriginOp(OriginOp):
    """The origin of `value`, the result of a shuffle whose operand has `origin`, or else none.

    A value from a lane that is not active is undefined.

    ```mlir
    %moved = check.shuffle_origin %partner origin(%origin) : i8
    ```
    """

    name = "check.shuffle_origin"

    value = operand_def()
    origin = opt_operand_def()
    result = result_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_(self) -> None:
        if not isinstance(self.value.owner, simt.ShuffleOp | simt.GroupShuffleOp):
            self.reject("needs the result of a shuffle")
        self.check_origins(self.origin, self.result)


class Sink(Enum):
    MEMORY = auto()
    INDEX = auto()
    BRANCH = auto()


@irdl_attr_definition
class SinkAttr(KeywordAttr[Sink]):
    name = "check.sink"


@irdl_op_definition
class UseOriginOp(OriginOp):
    """Reports an undefined value that goes to global `memory`, is an `index`, or steers a `branch`.

    ```mlir
    check.use_origin %origin sink(index)
    ```
    """

    name = "check.use_origin"

    origin = operand_def()
    sink = prop_def(SinkAttr)

    def verify_(self) -> None:
        self.check_origins(self.origin)
