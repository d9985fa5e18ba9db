"""The bytes of Vec memory that each load and store of a vector function touches."""

from abc import ABC
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr, UnitAttr, i16, i64
from xdsl.ir import ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.effects import SPECIAL_REGISTERS, TILE_DESCRIPTORS, Effects
from pypto_mlir.errors import InvalidType, OutOfRange

MAX_SITES = 1 << 17
_LANE_COUNTS = (32, 64, 128, 256)


@irdl_attr_definition
class LogType(ParametrizedAttribute, TypeAttribute):
    """A reference to the accesses of one call of a vector function: `!check.log`."""

    name = "check.log"


@irdl_op_definition
class TileBoundsOp(CheckOp):
    """The first address of `whole`, the one after its last, and the one after the end of `tile`.

    `tile` is `whole` itself, or a slice of it, which ends with its valid region.

    ```mlir
    %start, %end, %own_end = check.tile_bounds %slice, %whole : i64, i64, i64
    ```
    """

    name = "check.tile_bounds"

    tile = operand_def(pl.TileType)
    whole = operand_def(pl.TileType)
    start = result_def(i64)
    end = result_def(i64)
    own_end = result_def(i64)

    def effects(self) -> Effects:
        return [TILE_DESCRIPTORS.read(self.tile)]


@irdl_op_definition
class OpenLogOp(CheckOp, vf.RegisterOp):
    """An empty log for so many loads and stores. Each tile has three `check.tile_bounds`.

    A `silent` log reports nothing itself, and only collects the bytes for the race detector.

    ```mlir
    %log = check.open_log [%tile][%start, %end, %own_end] sites(2) : !check.log
    ```
    """

    name = "check.open_log"

    tiles = var_operand_def(pl.TileType)
    bounds = var_operand_def(i64)
    sites = prop_def(IntAttr)
    silent = opt_prop_def(UnitAttr)
    result = result_def(LogType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def accesses(self) -> list["LoggedAccessOp"]:
        users = (use.operation for use in self.result.uses)
        found = [user for user in users if isinstance(user, LoggedAccessOp)]
        return sorted(found, key=lambda access: access.site.data)

    def check(self) -> None:
        if len(self.bounds) != 3 * len(self.tiles):
            self.reject(f"has {len(self.bounds)} bounds; give three for each tile")
        if not 0 <= self.sites.data <= MAX_SITES:
            self.reject(f"has {self.sites.data} sites; give 0 to {MAX_SITES}", OutOfRange)
        function = self.parent_op()
        siblings = self.parent.ops if self.parent else ()
        if not isinstance(function, pl.VectorFunctionOp) or any(
            isinstance(op, OpenLogOp) and op is not self for op in siblings
        ):
            self.reject("stands once in a vector function, outside its loops and branches")
        for use in self.result.uses:
            if not isinstance(use.operation, LogOp):
                self.reject(f"cannot be used by '{use.operation.name}'")


class LogOp(CheckOp, vf.RegisterOp, ABC):
    """An op whose first operand is a log."""

    @property
    def opener(self) -> OpenLogOp:
        return cast(OpenLogOp, self.operands[0].owner)

    def check(self) -> None:
        if not isinstance(self.operands[0].owner, OpenLogOp):
            self.reject("needs a log that comes straight from 'check.open_log'")


@irdl_op_definition
class CloseLogOp(LogOp):
    """Ends a log. If `check.races` observes this op, it takes the contents as accesses of pipe V.

    ```mlir
    check.close_log %log
    ```
    """

    name = "check.close_log"

    log = operand_def(LogType)


@irdl_op_definition
class MemBarOp(LogOp):
    """Notes a `vf.mem_bar`.

    ```mlir
    check.mem_bar %log mode(vst_vld)
    ```
    """

    name = "check.mem_bar"

    log = operand_def(LogType)
    mode = prop_def(vf.MemBarModeAttr)


class LoggedAccessOp(LogOp, ABC):
    """Logs the active ones of `lanes` pieces of `unit` bytes, which it reads or else `writes`.

    It reports an overlap with an earlier access, one of the two a store, that no barrier orders. A
    store `follows` the loads at the listed sites even without one. `tiles` are those of the log
    that `base` may point into. Lanes outside the tile are reported if stored or gathered, and
    otherwise ignored. `label` is the op as a kernel's author writes it. An op that stands `ahead`
    of its store excuses an overlap with an earlier store if the bytes then stay as they were.
    """

    site = prop_def(IntAttr)
    label = prop_def(StringAttr)
    lanes = prop_def(IntAttr)
    unit = prop_def(IntAttr)
    tiles = prop_def(ArrayAttr[IntAttr])
    follows = opt_prop_def(ArrayAttr[IntAttr])
    writes = opt_prop_def(UnitAttr)
    ahead = opt_prop_def(UnitAttr)

    @property
    def mask_spacing(self) -> int:
        return vf.REGISTER_BYTES // self.lanes.data

    @property
    def followed(self) -> list[int]:
        return [site.data for site in self.follows or ()]

    def check(self) -> None:
        super().check()
        lanes, unit = self.lanes.data, self.unit.data
        if not (0 < lanes <= vf.REGISTER_BYTES and 0 < unit <= 2 * vf.REGISTER_BYTES // lanes):
            self.reject(f"has {lanes} lanes of {unit} bytes, which no register has", OutOfRange)
        if self.predicate is not None:
            self.check_whole_register()
        if not all(0 <= site < self.opener.sites.data for site in (self.site.data, *self.followed)):
            self.reject(f"names a site outside its log's {self.opener.sites.data}", OutOfRange)
        if not self.tiles or not all(0 <= k.data < len(self.opener.tiles) for k in self.tiles):
            self.reject(f"needs some of its log's {len(self.opener.tiles)} tiles", OutOfRange)

    def check_whole_register(self) -> None:
        if self.lanes.data not in _LANE_COUNTS:
            self.reject(f"needs 32, 64, 128 or 256 lanes, not {self.lanes.data}", OutOfRange)


@irdl_op_definition
class RunAccessOp(LoggedAccessOp):
    """Consecutive lanes, `offset` elements after `base`. With `count`, only so many of them.

    The mask of a load gives the lanes that are used, and all from the first to the last count.
    If they are all `reduced`, those outside the tile count too, and draw a warning.

    ```mlir
    check.run_access %log, %tile, %offset, %mask
        site(1) label("vf.store_align") lanes(64) unit(4) tiles([0]) follows([0]) writes
    ```
    """

    name = "check.run_access"

    log = operand_def(LogType)
    base = operand_def(vf.Address)
    offset = operand_def(i64)
    mask = opt_operand_def(vf.AnyMask)
    count = opt_operand_def(i64)
    reduced = opt_prop_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class BlockAccessOp(LoggedAccessOp):
    """Lanes in eight blocks, `stride` blocks apart. A load reads all of a block or none."""

    name = "check.block_access"

    log = operand_def(LogType)
    base = operand_def(vf.Address)
    offset = operand_def(i64)
    stride = operand_def(i16)
    mask = opt_operand_def(vf.AnyMask)

    def check(self) -> None:
        super().check()
        self.check_whole_register()


@irdl_op_definition
class IndexedAccessOp(LoggedAccessOp):
    """Lanes at `index` elements after `base`. With a `unit` of 32, eight at so many bytes.

    A gather outside its tile draws a warning, or an error if its result `steers` another access.
    """

    name = "check.indexed_access"

    log = operand_def(LogType)
    base = operand_def(vf.Address)
    index = operand_def(vf.RegType)
    mask = opt_operand_def(vf.AnyMask)
    steers = opt_prop_def(UnitAttr)

    @property
    def of_blocks(self) -> bool:
        return self.unit.data == pl.BLOCK_BYTES

    @property
    def mask_spacing(self) -> int:
        return 4 if self.of_blocks else super().mask_spacing

    def check_whole_register(self) -> None:
        if not self.of_blocks:
            super().check_whole_register()

    def check(self) -> None:
        super().check()
        self.check_whole_register()
        index = vf.dtype_of(self.index)
        if not index.is_int() or self.lanes.data * index.size > vf.REGISTER_BYTES:
            self.reject(f"needs an integer index for each of {self.lanes.data} lanes", InvalidType)


@irdl_op_definition
class SqueezedBytesOp(CheckOp, vf.RegisterOp):
    """The AR register: how far after its pointer the next `vf.squeeze_store` writes."""

    name = "check.squeezed_bytes"

    result = result_def(i64)

    def effects(self) -> Effects:
        return [SPECIAL_REGISTERS.read()]
