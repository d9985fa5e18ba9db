"""Moving registers to and from Vec memory.

An address is a tile or pointer plus an offset in its elements. No access is bounded by the tile:
one that leaves Vec memory, or breaks the op's alignment, faults.
"""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import STORABLE, DataType
from pypto_mlir.dialects.effects import MAY_FAULT, ON_CHIP_MEMORY, SYNCHRONIZATION, Effects
from pypto_mlir.dialects.pl.types import BLOCK_BYTES, MemorySpace, TileType
from pypto_mlir.dialects.vf.base import AnyMask, RegisterOp
from pypto_mlir.dialects.vf.types import REGISTER_BYTES, PtrType, RegType, dtype_of
from pypto_mlir.errors import InvalidType

Address = TileType | PtrType


class Distribution(Enum):
    """How the units of a register lie in memory: a family, and perhaps the units' width."""

    @property
    def family(self) -> str:
        return self.name.partition("_B")[0]

    def unit(self, dtype: DataType) -> int:
        """The bytes per register unit. Without a suffix they are the dtype's."""
        if bits := self.name.partition("_B")[2]:
            return int(bits) // 8
        return {"UNPK4": 1, "PACK4": 4}.get(self.name, dtype.size)


class LoadDist(Distribution):
    """How a load spreads the units in memory over a register."""

    NORM = auto()
    BRC = auto()
    BRC_B8 = auto()
    BRC_B16 = auto()
    BRC_B32 = auto()
    US = auto()
    US_B8 = auto()
    US_B16 = auto()
    DS = auto()
    DS_B8 = auto()
    DS_B16 = auto()
    UNPK = auto()
    UNPK_B8 = auto()
    UNPK_B16 = auto()
    UNPK_B32 = auto()
    UNPK4 = auto()
    BLK = auto()
    E2B = auto()
    E2B_B16 = auto()
    E2B_B32 = auto()
    DINTLV_B8 = auto()
    DINTLV_B16 = auto()
    DINTLV_B32 = auto()


class StoreDist(Distribution):
    """How a store lays the units of a register out in memory."""

    NORM = auto()
    NORM_B8 = auto()
    NORM_B16 = auto()
    NORM_B32 = auto()
    FIRST_ELEMENT = auto()
    FIRST_ELEMENT_B8 = auto()
    FIRST_ELEMENT_B16 = auto()
    FIRST_ELEMENT_B32 = auto()
    PACK = auto()
    PACK_B16 = auto()
    PACK_B32 = auto()
    PACK_B64 = auto()
    PACK4 = auto()
    PACK4_B32 = auto()
    INTLV = auto()
    INTLV_B8 = auto()
    INTLV_B16 = auto()
    INTLV_B32 = auto()


class DataCopyMode(Enum):
    NORM = auto()
    DATA_BLOCK_LOAD = auto()
    DATA_BLOCK_COPY = auto()


class MemBarMode(Enum):
    VST_VLD = auto()
    VLD_VST = auto()
    VST_VST = auto()
    VST_LD = auto()
    VST_ST = auto()
    VLD_ST = auto()
    ST_VLD = auto()
    ST_VST = auto()
    LD_VST = auto()
    VV_ALL = auto()
    VS_ALL = auto()
    SV_ALL = auto()


@irdl_attr_definition
class LoadDistAttr(KeywordAttr[LoadDist]):
    name = "vf.load_dist"


@irdl_attr_definition
class StoreDistAttr(KeywordAttr[StoreDist]):
    name = "vf.store_dist"


@irdl_attr_definition
class MemBarModeAttr(KeywordAttr[MemBarMode]):
    name = "vf.bar_mode"


_UNSUFFIXED_SIZES: dict[Distribution, tuple[int, ...]] = {
    LoadDist.US: (1, 2),
    LoadDist.DS: (1, 2),
    LoadDist.UNPK: (1, 2, 4),
    LoadDist.E2B: (2, 4),
    StoreDist.FIRST_ELEMENT: (1, 2, 4),
    StoreDist.PACK: (2, 4, 8),
    StoreDist.PACK4: (1, 2, 4),
    StoreDist.INTLV: (1, 2, 4),
}
"""The distributions that suit only lanes of some sizes."""


class AddressingOp(RegisterOp, ABC):
    """An op whose first operand is a tile or a pointer."""

    def check(self) -> None:
        base = self.operands[0].type
        if isinstance(base, TileType) and base.space is not MemorySpace.Vec:
            self.reject(
                f"reaches only Vec memory, but this tile is in {base.space.name}", InvalidType
            )

    def effects(self) -> Effects:
        """An op with results is a load, and any other a store."""
        base = self.operands[0]
        return [
            ON_CHIP_MEMORY.read(base) if self.results else ON_CHIP_MEMORY.write(base),
            MAY_FAULT,
        ]


@irdl_op_definition
class OffsetOp(AddressingOp):
    """A pointer `offset` elements after `base`, or with `bytes` that many bytes. It never faults.

    ```mlir
    %upper = vf.offset %tile, %count : !vf.ptr<f32>
    ```
    """

    name = "vf.offset"

    base = operand_def(Address)
    offset = operand_def(i64)
    result = result_def(PtrType)
    bytes = opt_prop_def(UnitAttr)

    traits = traits_def(Pure())

    def check(self) -> None:
        super().check()
        self.check_type("result", self.result, PtrType(dtype_of(self.base)))

    def effects(self) -> Effects:
        return []


class AccessOp(AddressingOp, ABC):
    """Reads or writes Vec memory, `offset` elements after `base`.

    The address is a multiple of 32 unless the op says otherwise, whatever the mask. Inactive lanes
    and skipped blocks touch nothing, and may lie outside Vec memory.
    """

    def check_dist(self, dist: Distribution, dtype: DataType, *, pair: bool = False) -> None:
        paired = "DINTLV" if isinstance(dist, LoadDist) else "INTLV"
        if pair and dist.family != paired:
            self.reject(
                f"moves two registers, which {dist.name} does not; "
                f"use {paired}_B8, {paired}_B16 or {paired}_B32"
            )
        if not pair and dist.family == paired:
            self.reject(f"moves one register, but {dist.name} needs two")
        if dtype.size not in _UNSUFFIXED_SIZES.get(dist, (dtype.size,)):
            suffixed = (m.name for m in type(dist) if m.family == dist.family and m is not dist)
            self.reject(
                f"has no {dist.name} for {8 * dtype.size}-bit data; "
                f"name the width with {' or '.join(suffixed)}",
                InvalidType,
            )

    def check_mask_dist(self, dist: Distribution, *allowed: str) -> None:
        if dist.name not in allowed:
            self.reject(f"cannot move a mask with {dist.name}; use one of {', '.join(allowed)}")


class Extent(NamedTuple):
    """The consecutive bytes of a load or a store, as lanes that a mask can switch off."""

    lanes: int
    unit: int
    """The bytes that one lane takes in memory."""
    alignment: int

    @staticmethod
    def of(size: int, unit: int) -> "Extent":
        """An extent that is aligned to a block, or to its own size if that is less."""
        return Extent(size // unit, unit, min(size, BLOCK_BYTES))

    @property
    def size(self) -> int:
        return self.lanes * self.unit


class ContiguousOp(AccessOp, ABC):
    """An access to consecutive bytes."""

    @property
    @abstractmethod
    def extent(self) -> Extent: ...


@irdl_op_definition
class LoadAlignOp(ContiguousOp):
    """Fills a register, of any dtype, from memory.

    `M[i]` is the i-th unit at the address and `D[i]` that of the result. A unit has the width of
    the suffix of `dist`, or else of the result's lanes.

    | `dist` | Result | Bytes read | Alignment |
    |---|---|---|---|
    | `norm` | `D[i] = M[i]` | 256 | 32 |
    | `brc` | `D[i] = M[0]` | one unit | one unit |
    | `us` | `D[i] = M[i // 2]` | 128 | 32 |
    | `ds` | `D[i] = M[2i]` | 512 | 32 |
    | `unpk` | `D[2i] = M[i]`, the rest 0 | 128 | 32 |
    | `unpk4` | in bytes, `D[4i] = M[i]`, the rest 0 | 64 | 32 |
    | `blk` | 32 bytes, eight times | 32 | 32 |
    | `e2b` | `M[j]` throughout 32-byte block `j` | eight units | eight units |

    ```mlir
    %x = vf.load_align %tile, %offset : !vf.reg<ui16>
    %scale = vf.load_align %tile, %offset dist(brc_b32) : !vf.reg<f32>
    ```
    """

    name = "vf.load_align"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    result = result_def(RegType)
    dist = prop_def(LoadDistAttr, default_value=LoadDistAttr(LoadDist.NORM))

    def check(self) -> None:
        super().check()
        self.check_dist(self.dist.data, dtype_of(self.result))

    @property
    def extent(self) -> Extent:
        unit = self.dist.data.unit(self.result.type.dtype)
        sizes = {"NORM": 256, "US": 128, "DS": 512, "UNPK": 128, "UNPK4": 64, "BLK": 32}
        size = (sizes | {"BRC": unit, "E2B": 8 * unit})[self.dist.data.family]
        return Extent.of(size, unit * max(size // REGISTER_BYTES, 1))


@irdl_op_definition
class LoadPairOp(ContiguousOp):
    """Loads the even and the odd units of 512 bytes into two registers.

    `dist` is a `dintlv` and gives their width.

    ```mlir
    %even, %odd = vf.load_pair %tile, %offset dist(dintlv_b16) : !vf.reg<f16>, !vf.reg<f16>
    ```
    """

    name = "vf.load_pair"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    even = result_def(RegType)
    odd = result_def(RegType)
    dist = prop_def(LoadDistAttr)

    def check(self) -> None:
        super().check()
        self.check_dist(self.dist.data, dtype_of(self.even), pair=True)
        self.check_same_dtype(self.odd, dtype_of(self.even))

    @property
    def extent(self) -> Extent:
        return Extent.of(2 * REGISTER_BYTES, 2 * self.dist.data.unit(dtype_of(self.even)))


@irdl_op_definition
class LoadMaskOp(ContiguousOp):
    """Loads a mask from the bits in memory, least significant first.

    `norm` reads 32 bytes. `us` reads 16, aligned to 16, and takes each bit twice. `ds` reads 64 and
    takes the even bits.

    ```mlir
    %keep = vf.load_mask %tile, %offset dist(ds) : !vf.mask<any>
    ```
    """

    name = "vf.load_mask"

    base = operand_def(Address)
    offset = operand_def(i64)
    result = result_def(AnyMask)
    dist = prop_def(LoadDistAttr, default_value=LoadDistAttr(LoadDist.NORM))

    def check(self) -> None:
        super().check()
        self.check_mask_dist(self.dist.data, "NORM", "US", "DS")

    @property
    def extent(self) -> Extent:
        return Extent.of({"NORM": 32, "US": 16, "DS": 64}[self.dist.data.name], 1)


@irdl_op_definition
class StoreAlignOp(ContiguousOp):
    """Writes the active units of a register, and leaves the bytes of the others alone.

    A unit has the width of the suffix of `dist`, or else of the register's lanes.

    | `dist` | Writes | Span | Alignment |
    |---|---|---|---|
    | `norm` | each unit | 256 | 32 |
    | `first_element` | unit 0; it takes no mask | one unit | one unit |
    | `pack` | the low half of each unit | 128 | 32 |
    | `pack4` | the low byte of each 32 bits | 64 | 32 |

    ```mlir
    vf.store_align %tile, %offset, %x, %mask
    vf.store_align %tile, %offset, %x, %mask dist(pack_b32)
    ```
    """

    name = "vf.store_align"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    dist = prop_def(StoreDistAttr, default_value=StoreDistAttr(StoreDist.NORM))

    @property
    def mask_spacing(self) -> int:
        return self.dist.data.unit(dtype_of(self.src))

    def check(self) -> None:
        super().check()
        self.check_dist(self.dist.data, dtype_of(self.src))
        if self.mask is not None and self.dist.data.family == "FIRST_ELEMENT":
            self.reject(f"always writes with {self.dist.data.name}; leave the mask out")

    @property
    def extent(self) -> Extent:
        if (family := self.dist.data.family) == "FIRST_ELEMENT":
            return Extent.of(self.mask_spacing, self.mask_spacing)
        ratio = {"NORM": 1, "PACK": 2, "PACK4": 4}[family]
        return Extent.of(REGISTER_BYTES // ratio, self.mask_spacing // ratio)


@irdl_op_definition
class StorePairOp(ContiguousOp):
    """Writes 512 bytes: the units of `even` and `odd` in turn. `dist` is an `intlv`.

    ```mlir
    vf.store_pair %tile, %offset, %even, %odd dist(intlv_b16)
    ```
    """

    name = "vf.store_pair"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    even = operand_def(RegType)
    odd = operand_def(RegType)
    dist = prop_def(StoreDistAttr)

    def check(self) -> None:
        super().check()
        self.check_dist(self.dist.data, dtype_of(self.even), pair=True)
        self.check_same_dtype(self.odd, dtype_of(self.even))

    @property
    def extent(self) -> Extent:
        return Extent.of(2 * REGISTER_BYTES, 2 * self.dist.data.unit(dtype_of(self.even)))


@irdl_op_definition
class StoreMaskOp(ContiguousOp):
    """Writes a mask's bits, least significant first.

    `norm` writes all of them as 32 bytes, and `pack` the even ones as 16 bytes, aligned to 16.

    ```mlir
    vf.store_mask %tile, %offset, %keep dist(pack)
    ```
    """

    name = "vf.store_mask"

    base = operand_def(Address)
    offset = operand_def(i64)
    src = operand_def(AnyMask)
    dist = prop_def(StoreDistAttr, default_value=StoreDistAttr(StoreDist.NORM))

    def check(self) -> None:
        super().check()
        self.check_mask_dist(self.dist.data, "NORM", "PACK")

    @property
    def extent(self) -> Extent:
        return Extent.of(16 if self.dist.data is StoreDist.PACK else 32, 1)


@irdl_op_definition
class MemBarOp(RegisterOp):
    """Orders earlier accesses of one kind before later ones of another.

    A CPU core sees its own accesses in program order, so this lowers to nothing.

    ```mlir
    vf.mem_bar mode(vst_vld)
    ```
    """

    name = "vf.mem_bar"

    mode = prop_def(MemBarModeAttr)

    def effects(self) -> Effects:
        return SYNCHRONIZATION.update()
