"""Random detours from the host pipeline, none of which may change what a kernel does.

Each function of `DETOURS` takes a `random.Random` and gives a whole pipeline.
"""

from dataclasses import dataclass
from random import Random

from xdsl.dialects.builtin import SymbolRefAttr, UnitAttr, i1
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass

from pypto_mlir import Pipeline
from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, values_written
from pypto_mlir.dialects.parsing import parse_module, print_module
from pypto_mlir.passes.rewriting import erase

HAND_LISTED = (
    "pl-split-sections,pl-drop-hints,pl-structure-control,pl-promote-cells,vf-legalize-masks,"
    "vf-legalize-shifts,vf-legalize-histograms,pl-borrow-tiles,pl-fuse-tile-ops,"
    "convert-to-vector-llvm"
)
"""An embedder's choice of passes, in an order of its own."""
_STOCK = ["cse", "licm", "dce", "licm,cse,dce", "pl.kernel(cse),pl.vector_function(licm,cse)"]
_MILESTONES = ["pl-promote-cells", "vf-legalize-masks", "pl-fuse-tile-ops"]
_HINTS = [hint for hint in vars(hints).values() if isinstance(hint, hints.Hint)]


def _with_passes(rng, choices):
    """Runs some at the start, after each milestone, and after two more of the host's passes."""
    pipeline = Pipeline.host()
    for name in [*_MILESTONES, *rng.sample(pipeline.names[:-1], 2)]:
        pipeline = pipeline.after(name, Pipeline.parse(rng.choice(choices)))
    return Pipeline(Pipeline.parse(rng.choice(choices)), pipeline)


def stock_passes(rng):
    return _with_passes(rng, _STOCK)


def canonicalization(rng):
    return _with_passes(rng, ["canonicalize", "cse,canonicalize"])


@dataclass(frozen=True)
class ReloadPass(ModulePass):
    """Replaces the IR by what its text parses to."""

    name = "reload"

    def apply(self, ctx, op):
        parsed = parse_module(print_module(op, locations=True))
        for function in list(op.ops):
            erase(function)
        for function in list(parsed.ops):
            function.detach()
            op.body.block.add_op(function)


def _some_stage(rng):
    """The host pipeline up to any pass before the conversion."""
    host = Pipeline.host()
    return host.until(rng.choice(host.names[:-1]))


def stored_ir(rng):
    again = rng.choice(["host-pipeline", "host-pipeline{optimize=false}", HAND_LISTED])
    return Pipeline(_some_stage(rng), ReloadPass(), Pipeline.parse(again))


@dataclass(frozen=True)
class ForgeMarksPass(ModulePass):
    """Adds marks of the optimiser that verify but are false, and takes true ones away."""

    name = "forge-marks"

    seed: int

    def apply(self, ctx, op):
        rng = Random(self.seed)
        for inner in list(op.body.walk()):
            hint = rng.choice(_HINTS)
            hint.set(inner, *rng.choices([0, 0, 1, 2, -1, 4096], k=_length(hint)))
            for forge in (_toggle_borrows, _move_recalls, _pass_destination, _swap_inspector):
                if inner.parent and rng.random() < 0.5:
                    forge(inner, rng)


def _length(hint):
    return 1 if hint.length is None else hint.length


def _is_free_standing(op):
    """Whether other ops of a vector core may be put around `op`."""
    return isinstance(op, pl.PipedOp) and not isinstance(
        op.parent_op(), pl.FusedOp | pl.ComputeIntoOp
    )


def _toggle_borrows(op, rng):
    is_copy = isinstance(op, pl.TransferOp) and not isinstance(op, pl.ExpectStoreOp)
    if isinstance(op, pl.CallOp) or (is_copy and op.copies_rows):
        op.borrows = None if op.borrows else UnitAttr()


def _move_recalls(op, rng):
    if isinstance(op, pl.RecallTilesOp):
        erase(op)
    elif _is_free_standing(op) and rng.random() < 0.2:
        Builder.before(op).op(pl.RecallTilesOp)


def _pass_destination(op, rng):
    """Sends a result to the start of an argument, where no store would put it."""
    if not (isinstance(op, pl.ElementwiseOp | pl.CallOp) and _is_free_standing(op)):
        return
    kernel = op
    while not isinstance(kernel, pl.KernelOp):
        kernel = kernel.parent_op()
    written = values_written(op, ON_CHIP_MEMORY)
    pairs = [
        (tile, tensor)
        for tile in op.operands
        if tile in written and tile.type.data.effective_layout is pl.TensorLayout.ND
        for tensor in kernel.body.block.args
        if isinstance(tensor.type, pl.TensorType) and tensor.type.dtype is tile.type.dtype
    ]
    if not pairs:
        return
    builder, (tile, tensor) = Builder.before(op), rng.choice(pairs)
    corner = [builder.constant(0) for _ in tensor.type.shape]
    destination = builder.value(
        pl.ExpectStoreOp, tile, tensor, corner, borrows=True, to=pl.DestinationType()
    )
    builder.op(pl.GuardStoreOp, destination, builder.constant(1, i1))
    wrapper = pl.ComputeIntoOp.create(operands=[destination], regions=[Region(Block())])
    builder.insert(wrapper)
    op.detach()
    wrapper.body.block.add_op(op)


def _swap_inspector(op, rng):
    """Names an inspector that finds no access, or the function as its own."""
    if isinstance(op, pl.VectorFunctionOp) and op.inspector is None:
        blind = pl.VectorFunctionOp.declare(f"{op.sym_name.data}.blind", op.body.block.arg_types)
        inspector = Builder.before(op).insert(blind) if rng.random() < 0.7 else op
        op.inspector = SymbolRefAttr(inspector.sym_name)


def false_marks(rng):
    before = _some_stage(rng) if rng.random() < 0.5 else Pipeline()
    return Pipeline(before, ForgeMarksPass(rng.getrandbits(32)), Pipeline.host())


DETOURS = {
    "stock": stock_passes,
    "canonicalize": canonicalization,
    "stored": stored_ir,
    "marks": false_marks,
}


def pipeline_for(detour, seed):
    """The pipeline that a seed gives a detour."""
    return DETOURS[detour](Random(seed))
