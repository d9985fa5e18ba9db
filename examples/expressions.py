"""A tiny language of FP32 expressions, compiled to `vf` with xDSL's builder and no frontend."""

import ast

import numpy as np
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp, SymbolRefAttr, f32, i64

import pypto_mlir
from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType

LANES = 64
REGISTER = vf.RegType(DataType.FP32)
TILE = pl.TileType(pl.TileSpec((1, LANES), DataType.FP32))
TENSOR = pl.TensorType(pl.TensorSpec((None, LANES), DataType.FP32))
OPERATORS = {ast.Add: vf.AddOp, ast.Sub: vf.SubOp, ast.Mult: vf.MulOp, ast.Div: vf.DivOp}
FUNCTIONS = {"abs": vf.AbsOp, "exp": vf.ExpOp, "sqrt": vf.SqrtOp, "maximum": vf.MaxOp}


def evaluate(node, variables):
    """Emits the ops that compute `node`, and gives the register that holds it."""
    match node:
        case ast.Name(name) if name in variables:
            return variables[name]
        case ast.Constant(int() | float() as number):
            cls, operands = vf.FullOp, [arith.ConstantOp(FloatAttr(float(number), f32))]
        case ast.UnaryOp(ast.USub(), operand):
            cls, operands = vf.NegOp, [evaluate(operand, variables)]
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            cls, operands = (
                OPERATORS[type(operator)],
                [evaluate(n, variables) for n in (left, right)],
            )
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            cls, operands = FUNCTIONS[name], [evaluate(n, variables) for n in arguments]
        case _:
            raise SyntaxError(f"cannot compile '{ast.unparse(node)}'")
    return cls.make(*operands, to=REGISTER).results[0]


def build(expression, names):
    """A kernel that takes a tensor for each name, then the result. Blocks take turns at rows."""
    function = pl.VectorFunctionOp.declare("row", [TILE] * (len(names) + 1))
    with ImplicitBuilder(function.body) as (*inputs, output):
        zero = arith.ConstantOp(IntegerAttr(0, i64))
        loaded = [vf.LoadAlignOp.make(tile, zero, to=REGISTER).result for tile in inputs]
        result = evaluate(
            ast.parse(expression, mode="eval").body, dict(zip(names, loaded, strict=True))
        )
        vf.StoreAlignOp.make(output, zero, result)

    kernel = pl.KernelOp.declare("expression", [TENSOR] * (len(names) + 1))
    with ImplicitBuilder(kernel.body) as tensors:
        zero = arith.ConstantOp(IntegerAttr(0, i64))
        tiles = [pl.MakeTileOp.make(addr=256 * i, to=TILE).result for i in range(len(tensors))]
        start, step = pl.GetBlockIdxOp.make(to=i64), pl.GetBlockNumOp.make(to=i64)
        stop = pl.DimOp.make(tensors[-1], axis=0, to=i64)
        with ImplicitBuilder(pl.ForOp.over([start.result, stop.result, step.result]).body) as (
            row,
        ):
            for tile, tensor in zip(tiles[:-1], tensors[:-1], strict=True):
                pl.LoadOp.make(tile, tensor, [row, zero])
            pl.BarrierOp.make(pipe=pl.PipeType.ALL)
            pl.CallOp.make(tiles, callee=SymbolRefAttr("row"))
            pl.BarrierOp.make(pipe=pl.PipeType.ALL)
            pl.StoreOp.make(tiles[-1], tensors[-1], [row, zero])
    return ModuleOp([function, kernel])


def main():
    module = build("maximum(x, 0) / (1 + exp(-y)) + sqrt(abs(x * y - 0.5))", ["x", "y"])
    print(pypto_mlir.to_text(module))
    x, y, out = np.random.default_rng(0).normal(size=(3, 1000, LANES)).astype(np.float32)
    pypto_mlir.compile(module)[4](x, y, out)
    expected = np.maximum(x, 0) / (1 + np.exp(-y)) + np.sqrt(abs(x * y - 0.5))
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    print("PASSED")


if __name__ == "__main__":
    main()
