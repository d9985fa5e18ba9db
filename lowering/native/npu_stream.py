"""A native method for the device guard in `runtime.npu`, which returns the one `c10::Stream`."""

from xdsl.dialects.builtin import IntegerType, ModuleOp

from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import ModuleContext
from pypto_mlir.lowering.target import HOST, target_named


def stream_module(locator: str, device_type: int) -> ModuleOp:
    """A module with the method, and the function `locator`, which hands out its address.

    A stream is a byte each for its device's type and index, and then a 64-bit id. Like a 128-bit
    integer, it is returned in two registers.
    """
    module, stream = ModuleContext(target_named(HOST)), IntegerType(128)
    cx, _ = module.define("default_stream", [], stream)
    cx.finish(cx.constant(device_type, stream))
    cx, _ = module.define(locator, [], public=True)
    result = Val(cx, cx.entry.args[0])
    result.store(cx.function_pointer("default_stream"))
    cx.finish()
    return ModuleOp(list(module.functions.values()))
