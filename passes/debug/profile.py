"""`debug-profile`: an event for each op that takes time on the card, or makes another wait."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, debug, pl, simt, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.instrumentation import clients_of, is_access, subscribe
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.rewriting import erase, replace

Site = Operation | Block
BANKED_OPS = (vf.LoadBlocksOp, vf.StoreBlocksOp, vf.GatherOp, vf.ScatterOp)
"""The register accesses whose time depends on the banks that they reach."""
_TIMED_OPS = (
    *(pl.KernelOp, pl.CallOp, simt.LaunchOp, pl.SsbufOp, pl.NopOp, pl.FlagOp, pl.MutexOp),
    *(pl.BarrierOp, pl.CrossCoreOp, pl.SyncAllOp, pl.SyncBlockOp, check.StageEventOp),
)
_READING_OPS = (vf.GatherOp, vf.ScatterOp, simt.LaunchOp, pl.GetSprOp, pl.TensorListOp)


@dataclass(frozen=True)
class ProfilePass(ModulePass):
    """Number each transfer, tile op, call and sync, and subscribe it to `debug.profile`.

    Each straight stretch of a vector function gets a `debug.count`, and so does each access of a
    SIMT function. If no data can steer the kernel, its ops are marked dry and its register ops are
    erased: it then only logs what it would do. Run it after `pl-promote-cells`, and then the rest
    of `host-pipeline{optimize=false}`.
    """

    name = "debug-profile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(debug.PROFILE_CLIENT in clients_of(function) for function in op.ops):
            return
        is_dry = not needs_data(op)
        for number, site in enumerate(sites_of(op)):
            if point := _counted_point(site):
                place: Any = site.parent_op() if isinstance(site, Block) else site
                Builder(point, place.location).op(debug.CountOp, site=number)
            else:
                assert isinstance(site, Operation)
                is_work = is_access(site) or isinstance(site, BANKED_OPS)
                debug.set_site(site, number, is_dry=is_dry and is_work)
                subscribe(site, debug.PROFILE_CLIENT)
        for warning in ops_of_type(op, check.UnscheduledOp):
            erase(warning)
        if is_dry:
            _erase_register_ops(op)


def sites_of(module: ModuleOp) -> list[Site]:
    """What the pass numbers, in order. In a vector function, an op with regions stands for the
    stretch that follows it."""
    return [site for function in module.ops for site in _sites_in(function)]


def _sites_in(function: Operation) -> Iterator[Site]:
    ops = ops_in(function)
    if isinstance(function, pl.KernelOp):
        timed = (op for op in ops if isinstance(op, _TIMED_OPS) or is_access(op))
        yield from (op for op in timed if not isinstance(op, pl.DumpDataOp))
    elif isinstance(function, simt.FuncOp):
        yield from function.body.blocks
        yield from (op for op in ops if isinstance(op, simt.AccessOp))
    elif isinstance(function, pl.VectorFunctionOp):
        for op in ops:
            yield from (block for region in op.regions for block in region.blocks)
            if isinstance(op, BANKED_OPS) or (op.regions and op is not function):
                yield op


def _counted_point(site: Site) -> InsertPoint | None:
    if isinstance(site, Block):
        return InsertPoint.at_start(site)
    if isinstance(site, simt.AccessOp):
        return InsertPoint.before(site)
    return InsertPoint.after(site) if site.regions and not isinstance(site, pl.KernelOp) else None


def needs_data(module: ModuleOp) -> bool:
    """Whether what is in memory may decide a branch, an address or a bank conflict."""
    return any(
        isinstance(op, _READING_OPS)
        or (isinstance(op, pl.ElementOp) and any(result.first_use for result in op.results))
        for op in ops_in(module)
    )


def _erase_register_ops(module: ModuleOp) -> None:
    for op in ops_of_type(module, vf.RegisterOp):
        if not isinstance(op, vf.OffsetOp):
            zeros = [Builder.before(op).zero(result.type) for result in op.results]
            if not isinstance(op, BANKED_OPS):
                replace(op, zeros)
                continue
            for result, zero in zip(op.results, zeros, strict=True):
                result.replace_all_uses_with(zero)
