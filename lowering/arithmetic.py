"""Arithmetic on registers."""

from pypto_mlir.dialects import vf
from pypto_mlir.lowering import lanes, saturation
from pypto_mlir.lowering.lanewise import register_lanewise
from pypto_mlir.lowering.saturation import under_ctrl

register_lanewise(
    {
        vf.AddOp: under_ctrl(lanes.add, saturation.add),
        vf.AddsOp: under_ctrl(lanes.add, saturation.add),
        vf.SubOp: under_ctrl(lanes.subtract, saturation.subtract),
        vf.SubsOp: under_ctrl(lanes.subtract, saturation.subtract),
        vf.MulOp: under_ctrl(lanes.multiply, saturation.multiply),
        vf.MulsOp: under_ctrl(lanes.multiply, saturation.multiply),
        vf.MaxOp: under_ctrl(lanes.maximum),
        vf.MaxsOp: under_ctrl(lanes.maximum),
        vf.MinOp: under_ctrl(lanes.minimum),
        vf.MinsOp: under_ctrl(lanes.minimum),
        vf.AbsOp: under_ctrl(lanes.absolute, saturation.absolute),
        vf.NegOp: under_ctrl(lanes.negate, saturation.negate),
        vf.ReluOp: under_ctrl(lanes.relu),
        vf.LeakyReluOp: under_ctrl(lanes.leaky_relu),
        vf.PreluOp: under_ctrl(lanes.leaky_relu),
    }
)
