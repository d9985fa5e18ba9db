"""Code that the device builds and runs, but not as it reads."""

from abc import ABC
from enum import Enum, auto

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr, UnitAttr
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.errors import OutOfRange


class Quirk(Enum):
    COARSE_SELECT = auto()
    IDLE_CAST = auto()
    CLEAR_SPR = auto()
    SQUEEZE = auto()
    SQUEEZE_STORE = auto()
    SPARSE_PACK = auto()
    SHORT_PACK = auto()


@irdl_attr_definition
class QuirkAttr(KeywordAttr[Quirk]):
    name = "check.quirk_kind"


class QuirkCheckOp(CheckOp, vf.RegisterOp, ABC):
    """An op that `check-quirks` puts into a vector function."""


@irdl_op_definition
class QuirkOp(QuirkCheckOp):
    """Says what the next op is.

    | Kind | The op | Finding |
    |---|---|---|
    | `coarse_select` | Selects 32-bit lanes by a compare of 16-bit ones | A warning |
    | `idle_cast` | Widens the odd 16-bit lanes under a mask that has none | A warning |
    | `sparse_pack` | Packs 16-bit lanes under a mask that has only the even ones | A warning |
    | `short_pack` | Packs lanes under a mask that counts narrower ones | A warning |
    | `clear_spr` | Clears AR | None |
    | `squeeze` | Leaves a count pending | A warning, if one is pending already |
    | `squeeze_store` | Stores at AR | An error, if this core has not cleared AR |

    ```mlir
    check.quirk kind(squeeze_store)
    ```
    """

    name = "check.quirk"

    kind = prop_def(QuirkAttr)


class HistoryOp(QuirkCheckOp, ABC):
    """Works on the history of a register of so many `lanes`, which its function keeps in a `slot`.

    A history tells the lanes that hold an accumulator's values from earlier trips of its loop, and
    those in which a mask has zeroed such values. It starts empty.
    """

    active = opt_operand_def(vf.AnyMask)
    slot = prop_def(IntAttr)
    lanes = prop_def(IntAttr)

    @property
    def mask_spacing(self) -> int:
        return vf.REGISTER_BYTES // self.lanes.data

    def check(self) -> None:
        if self.lanes.data not in (32, 64, 128, 256):
            self.reject(f"needs 32, 64, 128 or 256 lanes, not {self.lanes.data}", OutOfRange)


@irdl_op_definition
class TrackLanesOp(HistoryOp):
    """Sets a history: in active lanes from those of `sources`, and in the rest from that of `kept`.

    A value is lost only if no source still has it. With a `label`, the op of that name updates the
    accumulator, and so loses the values in its inactive lanes. If it `starts` the update, all its
    active lanes get new values. At a point that `ends` a trip, new values become earlier ones.

    ```mlir
    check.track_lanes active(%tail) sources([1]) label("vf.max") starts slot(2) lanes(64)
    ```
    """

    name = "check.track_lanes"

    sources = opt_prop_def(ArrayAttr[IntAttr])
    kept = opt_prop_def(IntAttr)
    label = opt_prop_def(StringAttr)
    starts = opt_prop_def(UnitAttr)
    ends = opt_prop_def(UnitAttr)


@irdl_op_definition
class ReducedLanesOp(HistoryOp):
    """Warns if the op `label` has active lanes whose values a history says are lost.

    It is a reduction, or the op at which the lanes move or are stored on their way to one.

    ```mlir
    check.reduced_lanes active(%all) label("vf.reduce_max") slot(3) lanes(64)
    ```
    """

    name = "check.reduced_lanes"

    label = prop_def(StringAttr)
