"""The table of passes, in the order of `host-pipeline`. Reading it imports none of them."""

import importlib
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from xdsl.passes import ModulePass


class Kind(Enum):
    """When a pipeline includes a pass."""

    REQUIRED = auto()
    OPTIMIZATION = auto()
    UNCHECKED_OPTIMIZATION = auto()
    """An optimisation that checked mode leaves out, since it would hide a finding."""
    CHECK = auto()
    REPEAT = auto()
    """A pass for the code that repeats a clean launch."""
    TOOL = auto()
    """A pass that a tool runs, and `host-pipeline` never."""


class Entry(NamedTuple):
    name: str
    kind: Kind
    path: str
    """The pass's module under `passes`, and its class."""
    is_local: bool = False
    """Whether it looks at one function at a time, and so can be anchored on one."""

    def load(self) -> type[ModulePass]:
        module, _, name = self.path.rpartition(".")
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)


_REQUIRED = Kind.REQUIRED
_OPTIMIZATION = Kind.OPTIMIZATION
_UNCHECKED = Kind.UNCHECKED_OPTIMIZATION
_CHECK = Kind.CHECK
_local = partial(Entry, is_local=True)

REWRITES = (
    Entry("debug-trace", Kind.TOOL, "debug.trace.TracePass"),
    # Make the kernel's meaning explicit.
    _local("pl-split-sections", _REQUIRED, "pl.sections.SplitSectionsPass"),
    Entry("pl-drop-hints", _REQUIRED, "pl.hints.DropHintsPass"),
    _local("pl-auto-mutex", _REQUIRED, "pl.mutex.AutoMutexPass"),
    Entry("check-upgrade", _REQUIRED, "checks.upgrade.CheckUpgradePass"),
    _local("pl-insert-polls", _REQUIRED, "pl.polls.InsertPollsPass"),
    Entry("check-portability", _CHECK, "checks.portability.CheckPortabilityPass"),
    Entry("check-pipelines", _CHECK, "checks.pipelines.scheduling.CheckPipelinesPass"),
    # Structured control flow on SSA values.
    _local("simt-rotate-loops", _OPTIMIZATION, "simt.loops.RotateLoopsPass"),
    _local("pl-structure-control", _REQUIRED, "pl.control.StructureControlPass"),
    _local("pl-promote-cells", _REQUIRED, "pl.cells.PromoteCellsPass"),
    Entry("debug-profile", Kind.TOOL, "debug.profile.ProfilePass"),
    Entry("check-traps", _CHECK, "checks.traps.CheckTrapsPass"),
    Entry("check-quirks", _CHECK, "checks.quirks.CheckQuirksPass"),
    Entry("check-hazards", _CHECK, "checks.hazards.CheckHazardsPass"),
    Entry("check-drop-settled", Kind.REPEAT, "checks.settled.DropSettledPass"),
    # From the code of one thread to that of a warp.
    _local("simt-resolve-containers", _REQUIRED, "simt.containers.ResolveContainersPass"),
    Entry("check-undefined-in-threads", _CHECK, "checks.origins.CheckUndefinedInThreadsPass"),
    _local("simt-insert-polls", _REQUIRED, "simt.polls.InsertThreadPollsPass"),
    _local("simt-normalize-loops", _REQUIRED, "simt.loops.NormalizeLoopsPass"),
    Entry("simt-specialize-shapes", _OPTIMIZATION, "simt.positions.SpecializeShapesPass"),
    _local("simt-expand-positions", _REQUIRED, "simt.positions.ExpandPositionsPass"),
    _local("simt-find-ramps", _OPTIMIZATION, "simt.ramps.FindRampsPass"),
    _local("simt-split-rows", _UNCHECKED, "simt.rows.SplitRowsPass"),
    _local("simt-peel-loops", _UNCHECKED, "simt.peeling.PeelLoopsPass"),
    _local("simt-sink-nans", _OPTIMIZATION, "simt.nans.SinkNansPass"),
    _local("simt-predicate", _REQUIRED, "simt.predication.PredicatePass"),
    _local("simt-vectorize", _REQUIRED, "simt.vectorization.VectorizePass"),
    _local("simt-interleave-warps", _UNCHECKED, "simt.interleaving.InterleaveWarpsPass"),
    _local("simt-split-at-barriers", _REQUIRED, "simt.splitting.SplitAtBarriersPass"),
    _local("simt-privatize-atomics", _UNCHECKED, "simt.privatization.PrivatizeAtomicsPass"),
    # Simplify and legalise the register ops, and make loops interruptible.
    _local("vf-canonicalize", _OPTIMIZATION, "vf.canonicalize.CanonicalizePass"),
    _local("vf-legalize-histograms", _REQUIRED, "vf.histogram.LegalizeHistogramsPass"),
    _local("vf-fuse-histograms", _OPTIMIZATION, "vf.histogram.FuseHistogramsPass"),
    Entry("pl-meter-work", _REQUIRED, "pl.metering.MeterWorkPass"),
    Entry("pl-hoist-polls", _UNCHECKED, "pl.poll_hoisting.HoistPollsPass"),
    Entry("vf-outline-maps", _UNCHECKED, "vf.maps.OutlineMapsPass"),
    _local("vf-specialize-full-masks", _UNCHECKED, "vf.full_masks.SpecializeFullMasksPass"),
    _local("vf-legalize-shifts", _REQUIRED, "vf.shifts.LegalizeShiftsPass"),
    _local("vf-legalize-masks", _REQUIRED, "vf.masks.LegalizeMasksPass"),
    _local("vf-fuse-squeeze-stores", _UNCHECKED, "vf.squeeze.FuseSqueezeStoresPass"),
    # Copy elision and loop fusion.
    Entry("pl-borrow-tiles", _UNCHECKED, "pl.elision.BorrowTilesPass"),
    Entry("vf-outline-inspectors", _UNCHECKED, "vf.inspectors.OutlineInspectorsPass"),
    Entry("pl-forward-stores", _UNCHECKED, "pl.destinations.ForwardStoresPass"),
    _local("pl-fuse-tile-ops", _UNCHECKED, "pl.fusion.FuseTileOpsPass"),
    _local("pl-find-dead-tiles", _UNCHECKED, "pl.dead_tiles.FindDeadTilesPass"),
    # Subscribe the checks to the ops, which no later pass replaces.
    Entry("check-loops", _CHECK, "checks.loops.CheckLoopsPass"),
    Entry("check-extents", _CHECK, "checks.extents.CheckExtentsPass"),
    Entry("check-races", _CHECK, "checks.races.CheckRacesPass"),
    Entry("check-undefined", _CHECK, "checks.undefined.CheckUndefinedPass"),
    # Analyses whose results reach the lowering as hints.
    _local("pl-bound-loops", _OPTIMIZATION, "pl.loops.BoundLoopsPass"),
    _local("pl-find-affine-slots", _OPTIMIZATION, "pl.slots.FindAffineSlotsPass"),
    Entry("pl-propagate-descriptors", _OPTIMIZATION, "pl.descriptors.PropagateDescriptorsPass"),
    Entry("vf-specialize-ctrl", _OPTIMIZATION, "vf.ctrl.SpecializeCtrlPass"),
    _local("vf-specialize-division", _OPTIMIZATION, "vf.division.SpecializeDivisionPass"),
    _local("vf-infer-signs", _OPTIMIZATION, "vf.signs.InferSignsPass"),
    _local("vf-relax-nans", _OPTIMIZATION, "vf.nans.RelaxNansPass"),
)
"""Every pass before `convert-to-vector-llvm`."""
