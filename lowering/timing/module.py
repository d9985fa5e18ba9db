"""The module that defines `timing.FUNCTIONS`."""

from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.lowering.abi import timing
from pypto_mlir.lowering.emit.context import ModuleContext
from pypto_mlir.lowering.target import HOST, target_named
from pypto_mlir.lowering.timing import dependences, timeline, vector_unit


def timing_module() -> ModuleOp:
    module = ModuleContext(target_named(HOST))
    bodies = {
        timing.LINK: dependences.link,
        timing.SIMULATE: timeline.simulate,
        timing.WALK: timeline.walk_critical_path,
        timing.SCHEDULE: vector_unit.schedule,
    }
    for symbol, emit_body in bodies.items():
        cx, _ = module.define(symbol, [], public=True)
        emit_body(cx)
        cx.finish()
    return ModuleOp(list(module.functions.values()))
