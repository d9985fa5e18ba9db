"""Counting byte values: the device's op, and the three steps that it takes on a host.

Those work on a tally, which is a histogram accumulator.
"""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar

from xdsl.ir import ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.effects import VARIABLES, Effects
from pypto_mlir.dialects.vf.base import AnyMask, RegisterOp
from pypto_mlir.dialects.vf.types import RegType, dtype_of
from pypto_mlir.errors import InvalidType

BINS = RegType(DataType.UINT16)


class BinType(Enum):
    BIN0 = auto()
    BIN1 = auto()


class HistType(Enum):
    ACCUMULATE = auto()
    FREQUENCY = auto()


@irdl_attr_definition
class BinTypeAttr(KeywordAttr[BinType]):
    name = "vf.bin_type"


@irdl_attr_definition
class HistTypeAttr(KeywordAttr[HistType]):
    name = "vf.hist_type"


@irdl_attr_definition
class TallyType(ParametrizedAttribute, TypeAttribute):
    """A histogram accumulator, `!vf.tally`: a reference to 256 counters that wrap at 65536.

    There is one for each byte value.
    """

    name = "vf.tally"


class _CountingOp(RegisterOp, ABC):
    DTYPES: ClassVar = (DataType.UINT8,)

    @property
    def mask_spacing(self) -> int:
        return 1

    def check_source(self, src: SSAValue) -> None:
        if (dtype := dtype_of(src)) not in self.DTYPES:
            self.reject(
                f"counts ui8 lanes (pl.DT_UINT8), not {dtype.keyword}; use vf.bit_cast to count "
                "the bytes",
                InvalidType,
            )


class _BinsOp(RegisterOp, ABC):
    bin_type = prop_def(BinTypeAttr)
    hist_type = prop_def(HistTypeAttr)
    result = result_def(BINS)

    def check_accumulator(self, acc: SSAValue) -> None:
        if (dtype := dtype_of(acc)) is not BINS.dtype:
            self.reject(
                f"adds to a ui16 register (pl.DT_UINT16), not {dtype.keyword}; start from "
                "vf.full(0, dtype=pl.DT_UINT16)",
                InvalidType,
            )


@irdl_op_definition
class HistogramsOp(_CountingOp, _BinsOp):
    """Adds 128 bins of a histogram of the active bytes of `src` to `acc`.

    Bin `n` stands for the value `n` (`bin0`) or `128 + n` (`bin1`). `frequency` counts the bytes
    equal to that value; `accumulate` counts those up to it, so with `bin1` also those below 128.
    The mask filters `src` only. Bins wrap at 65536.

    ```mlir
    %bins = vf.histograms %acc, %bytes, %mask bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
    ```
    """

    name = "vf.histograms"

    acc = operand_def(RegType)
    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)

    traits = traits_def(Pure())

    def check(self) -> None:
        self.check_source(self.src)
        self.check_accumulator(self.acc)


@irdl_op_definition
class TallyOp(RegisterOp):
    """Allocates a histogram accumulator, all zero.

    Only `vf.tally_count` and `vf.tally_read` may use them.

    ```mlir
    %tally = vf.tally : !vf.tally
    ```
    """

    name = "vf.tally"

    result = result_def(TallyType)

    def check(self) -> None:
        for use in self.result.uses:
            if not isinstance(use.operation, TallyCountOp | TallyReadOp):
                self.reject(f"cannot be used by '{use.operation.name}'")

    def effects(self) -> Effects:
        return [VARIABLES.allocate(self.result)]


@irdl_op_definition
class TallyCountOp(_CountingOp):
    """Counts the active bytes of `src` in a histogram accumulator.

    ```mlir
    vf.tally_count %tally, %bytes, %mask
    ```
    """

    name = "vf.tally_count"

    tally = operand_def(TallyType)
    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)

    def check(self) -> None:
        _check_tally(self, self.tally)
        self.check_source(self.src)

    def effects(self) -> Effects:
        return VARIABLES.update(self.tally)


@irdl_op_definition
class TallyReadOp(_BinsOp):
    """Adds an accumulator's counts so far to `acc`, in the bins that `vf.histograms` describes.

    ```mlir
    %bins = vf.tally_read %tally, %acc bin_type(bin1) hist_type(accumulate) : !vf.reg<ui16>
    ```
    """

    name = "vf.tally_read"

    tally = operand_def(TallyType)
    acc = operand_def(RegType)

    def check(self) -> None:
        _check_tally(self, self.tally)
        self.check_accumulator(self.acc)

    def effects(self) -> Effects:
        return [VARIABLES.read(self.tally)]


def _check_tally(op: RegisterOp, tally: SSAValue) -> None:
    if not isinstance(tally.owner, TallyOp):
        op.reject("needs counters that come straight from 'vf.tally'")
