"""Indivisible access to one element of a tensor."""

from abc import ABC
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import i64
from xdsl.irdl import (
    Operand,
    VarOperand,
    irdl_op_definition,
    operand_def,
    result_def,
    var_operand_def,
)

from pypto_mlir.dialects.base import program_uses
from pypto_mlir.dialects.dtypes import X32, X64, DataType
from pypto_mlir.dialects.pl.memory import ElementOp
from pypto_mlir.dialects.pl.types import TensorType

_WORDS = (*X32, *X64)
_COUNTERS = (DataType.UINT32, DataType.UINT64)


class AtomicOp(ElementOp, ABC):
    """Accesses one element of a tensor, indivisibly across all cores of all blocks.

    The result, if there is one, is what the element held before. Integers wrap. Elements are
    addressed as by `pl.getval`, and one that is not aligned to its size faults.

    An atomic that reads what another wrote comes after the writer's earlier work on pipe S, and
    all that this has waited for. It waits for no transfer.
    """

    # Another block may take this for a sign that the core is done with some tensor.
    FOLLOWS_DEFERRED_COPIES: ClassVar = False
    DTYPES: ClassVar = (*_WORDS, DataType.FP32)

    if TYPE_CHECKING:  # xDSL puts a subclass's operands first, so each defines these itself.
        tensor: Operand
        indices: VarOperand

    @property
    def is_observed(self) -> bool:
        """Whether the kernel uses the value that the op reads."""
        return any(map(program_uses, self.results))

    def verify_(self) -> None:
        for element in (*self.operands[1 + len(self.indices) :], *self.results):
            self.check_element(self.indices, element)


@irdl_op_definition
class AtomicLoadOp(AtomicOp):
    """Reads the element.

    ```mlir
    %ready = pl.atomic_load %flags[%index] : i32
    ```
    """

    name = "pl.atomic_load"

    tensor = operand_def(TensorType)
    indices = var_operand_def(i64)
    result = result_def()


@irdl_op_definition
class AtomicStoreOp(AtomicOp):
    """Sets the element to `value`."""

    name = "pl.atomic_store"

    tensor = operand_def(TensorType)
    indices = var_operand_def(i64)
    value = operand_def()


@irdl_op_definition
class AtomicCasOp(AtomicOp):
    """Sets the element to `value` if it has the bits of `compare`.

    ```mlir
    %holder = pl.atomic_cas %lock[%c0], %free, %taken : i32
    ```
    """

    name = "pl.atomic_cas"

    tensor = operand_def(TensorType)
    indices = var_operand_def(i64)
    compare = operand_def()
    value = operand_def()
    result = result_def()


class AtomicUpdateOp(AtomicOp, ABC):
    """Replaces the element by a function of it and `value`."""

    tensor = operand_def(TensorType)
    indices = var_operand_def(i64)
    value = operand_def()
    result = result_def()


@irdl_op_definition
class AtomicExchOp(AtomicUpdateOp):
    """Sets the element to `value`."""

    name = "pl.atomic_exch"


@irdl_op_definition
class AtomicAddOp(AtomicUpdateOp):
    """Adds `value` to the element.

    ```mlir
    %ticket = pl.atomic_add %counter[%c0], %one : i32
    ```
    """

    name = "pl.atomic_add"


@irdl_op_definition
class AtomicSubOp(AtomicUpdateOp):
    """Subtracts `value` from the element."""

    name = "pl.atomic_sub"


@irdl_op_definition
class AtomicMaxOp(AtomicUpdateOp):
    """Keeps the larger of the element and `value`. A NaN in either gives NaN."""

    name = "pl.atomic_max"


@irdl_op_definition
class AtomicMinOp(AtomicUpdateOp):
    """Keeps the smaller of the element and `value`. A NaN in either gives NaN."""

    name = "pl.atomic_min"


@irdl_op_definition
class AtomicAndOp(AtomicUpdateOp):
    """Clears the element's bits that are clear in `value`."""

    name = "pl.atomic_and"
    DTYPES: ClassVar = _WORDS


@irdl_op_definition
class AtomicOrOp(AtomicUpdateOp):
    """Sets the element's bits that are set in `value`."""

    name = "pl.atomic_or"
    DTYPES: ClassVar = _WORDS


@irdl_op_definition
class AtomicXorOp(AtomicUpdateOp):
    """Flips the element's bits that are set in `value`."""

    name = "pl.atomic_xor"
    DTYPES: ClassVar = _WORDS


@irdl_op_definition
class AtomicIncOp(AtomicUpdateOp):
    """Counts the element up by one, or from `value` and above to 0."""

    name = "pl.atomic_inc"
    DTYPES: ClassVar = _COUNTERS


@irdl_op_definition
class AtomicDecOp(AtomicUpdateOp):
    """Counts the element down by one, or from 0 and from above `value` to `value`."""

    name = "pl.atomic_dec"
    DTYPES: ClassVar = _COUNTERS
