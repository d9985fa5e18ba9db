"""Indivisible updates of one element."""

from enum import Enum, auto

from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr, keyword_of
from pypto_mlir.dialects.base import program_uses
from pypto_mlir.dialects.dtypes import FLOATS, X32, X64, DataType, DTypes, listing
from pypto_mlir.dialects.effects import MAY_FAULT, Effects
from pypto_mlir.dialects.pl import TensorType, TileType
from pypto_mlir.dialects.simt.memory import WritingOp
from pypto_mlir.errors import InvalidOperation, InvalidType


class AtomicKind(Enum):
    ADD = auto()
    SUB = auto()
    MAX = auto()
    MIN = auto()
    EXCH = auto()
    CAS = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    INC = auto()
    DEC = auto()

    @property
    def dtypes(self) -> DTypes:
        """The dtypes that it takes in a tensor. A tile takes all but those of 64 bits."""
        if self.name in ("INC", "DEC"):
            return DataType.UINT32, DataType.UINT64
        if self.name in ("AND", "OR", "XOR"):
            return *X32, *X64
        return *X32, *X64, *(FLOATS if self.name in ("ADD", "MAX", "MIN") else [DataType.FP32])


@irdl_attr_definition
class AtomicKindAttr(KeywordAttr[AtomicKind]):
    name = "simt.atomic_kind"


@irdl_op_definition
class AtomicOp(WritingOp):
    """Updates the element, indivisibly for all threads of all blocks, and gives what it held.

    | Kind | The new value, from `old` | Dtypes |
    |---|---|---|
    | `add`, `max`, `min` | The sum; the greater or lesser, ignoring a NaN | Words and floats |
    | `sub`, `exch` | `old - value`; `value` | Words and `f32` |
    | `cas` | `value` if `old` has the bits of `compare` | Words and `f32` |
    | `and`, `or`, `xor` | Bitwise | Words |
    | `inc` | `0 if old >= value else old + 1` | Unsigned words |
    | `dec` | `value if old == 0 or old > value else old - 1` | Unsigned words |

    Words are integers of 32 bits, and in a tensor also of 64. On `f16` and `bf16` the result may
    not be used. Lanes take their turns in ascending order. An atomic is no fence.

    ```mlir
    %ticket = simt.atomic %counter[%c0], %one kind(add) : i32
    %holder = simt.atomic %lock[%c0], %taken compare(%free) kind(cas) : i32
    ```
    """

    name = "simt.atomic"

    container = operand_def(TensorType | TileType)
    indices = var_operand_def()
    value = operand_def()
    compare = opt_operand_def()
    kind = prop_def(AtomicKindAttr)
    result = result_def()

    @property
    def source_name(self) -> str:
        return f"simt.atomic_{keyword_of(self.kind.data)}"

    def verify_(self) -> None:
        kind, dtype = self.kind.data, self.container_type.dtype
        in_tile = isinstance(self.container.type, TileType)
        if dtype not in (allowed := tuple(d for d in kind.dtypes if not (in_tile and d in X64))):
            self.reject(
                f"cannot {keyword_of(kind)} {dtype.keyword} ({dtype!r}) in a "
                f"{'tile' if in_tile else 'tensor'}; use one of {listing(allowed)}",
                InvalidType,
            )
        if (self.compare is None) == (kind is AtomicKind.CAS):
            self.reject("takes 'compare' with the kind cas, and with no other")
        self.check_access(self.value, self.result, *filter(None, [self.compare]))
        if dtype.width == 16 and program_uses(self.result):
            self.reject(f"on {dtype.keyword} gives no value to use", InvalidOperation)

    def effects(self) -> Effects:
        return [*self.memory.update(self.container), MAY_FAULT]
