"""FP32 functions that call the C library's double-precision ones, one lane after another."""

from collections.abc import Callable

from xdsl.dialects.builtin import f32, f64

from pypto_mlir.lowering.emit.builder import Val, shaped, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics import doubles


def call(cx: FunctionContext, name: str, *scalars: Val) -> Val:
    if name == "lgamma":  # It would write the sign to a global variable.
        return cx.call_libc("lgamma_r", *scalars, cx.stack(4), result=f64)
    return cx.call_libc(name, *scalars, result=f64)


def each_lane(cx: FunctionContext, function: Callable[..., Val], *operands: Val) -> Val:
    """Applies a function of FP64 scalars to FP32 lanes. Integer operands are passed as they are."""

    def apply(*scalars: Val) -> Val:
        return doubles.narrow(function(*(doubles.widen(v) if v.is_float else v for v in scalars)))

    if (lanes := operands[0].lanes) is None:
        return apply(*operands)
    result_type = shaped(f32, lanes)
    results, arrays = cx.stack(size_of(result_type)), [cx.stack(size_of(v.type)) for v in operands]
    for array, value in zip(arrays, operands, strict=True):
        array.store(value)

    def visit(lane: Val) -> None:
        pairs = zip(arrays, (value.element for value in operands), strict=True)
        scalars = [array.at(lane * size_of(type_)).load(type_) for array, type_ in pairs]
        results.at(lane * size_of(f32)).store(apply(*scalars))

    cx.for_(0, lanes, 1, visit, plain=True)
    return results.load(result_type)


@support(shared=True)
def function(cx: FunctionContext, *operands: Val, name: str) -> Val:
    return each_lane(cx, lambda *scalars: call(cx, name, *scalars), *operands)
