"""`convert-to-vector-llvm`: the driver over the rule table."""

import importlib
import pkgutil
from dataclasses import dataclass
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

from pypto_mlir.dialects.locations import location_of, position_in
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.stored_ir import finish_instrumenting
from pypto_mlir.lowering.emit.context import ModuleContext
from pypto_mlir.lowering.emit.linking import LinkingContext
from pypto_mlir.lowering.instrumentation.probes import insert_probes
from pypto_mlir.lowering.pl import kernel
from pypto_mlir.lowering.target import HOST, target_named
from pypto_mlir.passes.rewriting import erase


def _register_rules(package: str) -> None:
    """Imports each file of a folder, so that there is no list for a new one to be left out of."""
    root = importlib.import_module(f"{__package__}.{package}")
    for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
        importlib.import_module(module.name)


for _package in ("vf", "pl", "simt", "checks"):
    _register_rules(_package)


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
        module = ModuleContext(target_named(self.cpu))
        if isinstance(ctx, LinkingContext):
            ctx.attach(module)
        insert_probes(op, module)
        kernel.lower_module(module, op)
        for function in list(op.ops):
            erase(function)
        op.body.block.add_ops([*module.tables.values(), *module.functions.values()])
        op.attributes[abi.SCHEDULES_ATTRIBUTE] = DictionaryAttr(
            {
                symbol: DenseArrayBase.from_list(i64, list(map(int, schedule)))
                for symbol, schedule in module.schedules.items()
            }
        )
        op.attributes[abi.SITES_ATTRIBUTE] = ArrayAttr(
            ArrayAttr(
                [
                    *map(StringAttr, description.encode()),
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
