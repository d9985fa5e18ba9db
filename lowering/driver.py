"""`convert-to-vector-llvm`: the driver over the rule table."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    i64,
)
from xdsl.passes import ModulePass

from pypto_mlir.dialects import debug
from pypto_mlir.dialects.construction import dismantle
from pypto_mlir.dialects.instrumentation import clients_of
from pypto_mlir.dialects.locations import location_of, position_in
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering import abi, rule_files
from pypto_mlir.lowering.checks.stored_ir import finish_instrumenting
from pypto_mlir.lowering.emit.context import ModuleContext
from pypto_mlir.lowering.emit.linking import LinkingContext
from pypto_mlir.lowering.instrumentation.probes import insert_probes
from pypto_mlir.lowering.pl import kernel
from pypto_mlir.lowering.target import HOST, target_named
from pypto_mlir.passes.rewriting import erase


@dataclass(frozen=True)
class ConvertToVectorLLVMPass(ModulePass):
    """Lower legalised `vf` and `pl` to the vector, arith, scf and llvm dialects.

    `cpu` is `host`, an x86-64 level such as `x86-64-v3`, or a model such as `znver4`.
    """

    name = "convert-to-vector-llvm"

    cpu: str = HOST

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if is_lowered(op):
            return
        finish_instrumenting(ctx, op)
        ops = ops_in(op)
        clients = {name for inner in ops if inner.attributes for name in clients_of(inner)}
        rule_files.import_for(classes := set(map(type, ops)), clients)
        module = ModuleContext(target_named(self.cpu))
        if isinstance(ctx, LinkingContext):
            ctx.attach(module)
        if any(issubclass(cls, debug.SteppingOp) for cls in classes):
            from pypto_mlir.lowering.debug.stepping import SteppingHooks

            module.extension(SteppingHooks)  # Before the schedule, and before all other hooks.
        insert_probes(op, module)
        kernel.lower_module(module, op)
        for function in list(op.ops):
            if module.shared:  # A launch holds on to none of these ops.
                dismantle(function)
            erase(function)
        op.body.block.add_ops([*module.tables.values(), *module.functions.values()])
        op.attributes[abi.SCHEDULES_ATTRIBUTE] = DictionaryAttr(
            {
                symbol: DenseArrayBase.from_list(i64, list(map(int, schedule)))
                for symbol, schedule in module.schedules.items()
            }
        )
        encoded = cache(lambda description: list(map(StringAttr, description.encode())))
        op.attributes[abi.SITES_ATTRIBUTE] = ArrayAttr(
            ArrayAttr(
                [
                    *encoded(description),
                    location_of(position) if position else UNKNOWN_LOC,
                ]
            )
            for description, position in module.sites
        )


def is_lowered(module: ModuleOp) -> bool:
    return abi.SITES_ATTRIBUTE in module.attributes and all(
        isinstance(op, llvm.FuncOp | llvm.GlobalOp) for op in module.ops
    )


def schedule_in(lowered: ModuleOp, symbol: str) -> abi.Schedule:
    schedules: Any = lowered.attributes[abi.SCHEDULES_ATTRIBUTE]
    return abi.Schedule(*schedules.data[symbol].get_values())


def sites_of(lowered: ModuleOp) -> abi.Sites:
    entries: Any = lowered.attributes[abi.SITES_ATTRIBUTE]
    return {
        number: abi.Site(abi.Description.decode(kind.data, fields.data), position_in(location))
        for number, (kind, fields, location) in enumerate(entries, 1)
    }
