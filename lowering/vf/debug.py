"""Printing a register or a mask, as a table of one row."""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.abi.printing import Table, Template, dump_heading
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.native import print_buffer
from pypto_mlir.lowering.vf.mask import respace


def _nibbles(register: Val) -> Val:
    """A byte for each 4-bit lane, the low half of a byte first."""
    pairs = register.view(i8).resize(16)
    return ((pairs | pairs << 4) & 0x0F0F).view(i8)


@rules.on(vf.DumpOp)
def _dump(cx: FunctionContext, op: vf.DumpOp, src: Val) -> None:
    if isinstance(op.src.type, vf.RegType):
        dtype = op.src.type.dtype
        kind, facts = "Register", f"Data Type: {dtype}"
        cells = _nibbles(src) if dtype.width < 8 else src
    else:
        dtype, spacing = DataType.UINT8, op.mask_spacing or 1
        kind, facts = "Mask", f"Granularity: b{8 * spacing}"
        cells = respace(src, spacing).resize(8)
    count = cells.lanes or 1

    def fill(payload: Val) -> None:
        table = Table(payload)
        table.count.store(count)
        table.extents[0].store(count)
        table.elements(1).store(cells)

    heading = dump_heading(op.flag.data if op.flag else "", kind, facts)
    template = Template(bool(op.located), heading, dtype=dtype.name, rank=1)
    print_buffer.append(cx, template, Table.extents.end(1) + count * dtype.size, fill)
