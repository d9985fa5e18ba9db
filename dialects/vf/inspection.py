"""The op that stands for a load or a store in an inspector; see `vf-outline-inspectors`."""

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr, i64
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from pypto_mlir.dialects.effects import MAY_FAULT, VARIABLES, Effects
from pypto_mlir.dialects.vf.base import AnyMask
from pypto_mlir.dialects.vf.memory import Address, ContiguousOp, Extent
from pypto_mlir.dialects.vf.types import REGISTER_BYTES


@irdl_op_definition
class ProbeOp(ContiguousOp):
    """Checks an access and adds it to the footprint of a tile, without making it.

    The access is of `lanes` lanes of `unit` bytes, by the op that `label` names. A store `writes`
    the lanes under `mask`, or the first `count`. If it is `masked_by_data`, which lanes is unknown.

    ```mlir
    vf.probe %tile, %offset, %mask label("vf.store_align") lanes(64) unit(4) alignment(32) writes
    ```
    """

    name = "vf.probe"

    base = operand_def(Address)
    offset = operand_def(i64)
    mask = opt_operand_def(AnyMask)
    count = opt_operand_def(i64)
    label = prop_def(StringAttr)
    lanes = prop_def(IntAttr)
    unit = prop_def(IntAttr)
    alignment = prop_def(IntAttr)
    writes = opt_prop_def(UnitAttr)
    masked_by_data = opt_prop_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def extent(self) -> Extent:
        return Extent(self.lanes.data, self.unit.data, self.alignment.data)

    @property
    def mask_spacing(self) -> int:
        return REGISTER_BYTES // self.lanes.data

    @property
    def source_name(self) -> str:
        return self.label.data

    def check(self) -> None:
        super().check()
        lanes, unit, alignment = self.extent
        has_register_lanes = lanes in (32, 64, 128, 256)
        if not (
            0 < lanes * unit <= 2 * REGISTER_BYTES
            and unit in (1, 2, 4, 8, 16)
            and alignment in (1, 2, 4, 8, 16, 32)
            and (has_register_lanes or not (self.mask or self.count or self.masked_by_data))
            and self.source_name.replace(".", "_").isidentifier()
        ):
            self.reject("describes an access that no load or store makes")

    def effects(self) -> Effects:
        return [VARIABLES.write(), MAY_FAULT]
