"""Arithmetic on registers and tiles."""

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering import lanes
from pypto_mlir.lowering.lanewise import register_lanewise

register_lanewise(
    {
        vf.AddOp: lanes.add,
        vf.AbsOp: lanes.absolute,
        pl.AddOp: lanes.add,
    }
)
