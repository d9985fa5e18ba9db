"""Taint analysis: which of a launch's inputs can steer a branch, an address or a sync.

All that the checker sees follows from those, so another launch that agrees in them has the same
verdict. The analysis ignores the order of ops, and takes whatever it does not know to steer.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, VectorType
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.traits import IsTerminator, MemoryEffectKind

from pypto_mlir.dialects import check, pl, simt, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.effects import (
    GLOBAL_MEMORY,
    ON_CHIP_MEMORY,
    REPORTS,
    SSBUF,
    VARIABLES,
    effects_of,
    touched_state,
)
from pypto_mlir.dialects.instrumentation import clients_of
from pypto_mlir.dialects.placement import in_simt_function
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.dependence import named_operands
from pypto_mlir.passes.analysis.flow import ValueFlow, channels, holds_data, reachable
from pypto_mlir.passes.analysis.uniformity import conditions

_DATA_FIELDS = ("value", "scale", "compare", "pad_value")
"""The scalar operands that ops on memory take as data."""
_INDEX_TILES = {pl.GatherOp: "idx", pl.ScatterOp: "idx", pl.GatherBlocksOp: "offsets"}
_ABSORBING = (
    *(vf.AndOp, vf.OrOp, vf.MulOp, vf.MulsOp, arith.AndIOp, arith.OrIOp, arith.MuliOp),
    *(pl.AndOp, pl.MulOp),
)
"""The ops in which, on integers, the value of one operand may make the other irrelevant."""
_MEMORIES = (ON_CHIP_MEMORY, GLOBAL_MEMORY, VARIABLES)
_TIMING = "the timing of threads"
_CALLS = (pl.CallOp, simt.LaunchOp)


class Inputs(NamedTuple):
    """Some of the inputs of a launch, by the positions of their parameters."""

    scalars: frozenset[int]
    tensors: frozenset[int]
    """Those whose elements count, and not just their shapes."""
    timing: bool
    """Whether the clock counts too, or the order in which threads come to an atomic."""


class _Contents(NamedTuple):
    """What a tensor, a struct, an array or an accumulator holds."""

    root: SSAValue


class _Bytes(NamedTuple):
    """On-chip bytes, as some op reads or writes them."""

    space: pl.MemorySpace
    start: int
    end: int
    is_written: bool


class _Updates(NamedTuple):
    """Atomics of threads that give the same result in any order, unless others come between."""

    kind: simt.AtomicKind


def is_value_trap(op: Operation) -> bool:
    """Whether `op` is a check that looks at nothing but the registers or scalars that it takes."""
    is_trap = isinstance(op, check.TrapOp | check.PortableOp | check.ThreadPortableOp)
    return is_trap and not op.results and all(map(holds_data, op.operands))


def _is_mask(value: SSAValue) -> bool:
    return isinstance(value.type, vf.MaskType | VectorType)


def _is_data(op: Operation, name: str) -> bool:
    """Whether an operand of an op with effects goes only into the values that it writes."""
    if isinstance(op, check.CheckOp | pl.SpecialRegisterOp | simt.FrameOp):
        return False
    if isinstance(op, simt.CollectiveOp):
        return name in ("value", "predicate")
    if isinstance(op, vf.RegisterOp):
        return name in ("src", "even", "odd") or isinstance(op, vf.TallyCountOp | vf.TallyReadOp)
    return isinstance(op, pl.ElementwiseOp | pl.FormatOp) or name in _DATA_FIELDS


def _order_of(op: simt.AtomicOp) -> Hashable:
    """What the element depends on, besides the operands, once all threads have updated it."""
    kind, kinds = op.kind.data, simt.AtomicKind
    is_sum = kind in (kinds.ADD, kinds.SUB)
    is_rounded = is_sum and op.container_type.dtype.is_float()
    if is_rounded or kind in (kinds.EXCH, kinds.CAS, kinds.INC, kinds.DEC):
        return _TIMING
    return _Updates(kinds.ADD if is_sum else kind)


def _only_computes(op: Operation) -> bool:
    """Whether a thread's branch or loop does nothing but give values, so that no check sees it."""
    leaves = (inner for inner in ops_in(op) if not (inner.regions or isinstance(inner, pl.PollOp)))
    return in_simt_function(op) and all(touched_state(leaf) <= {REPORTS} for leaf in leaves)


class Steering:
    """The data flow of a module with one kernel, after the checks that come before legalisation."""

    def __init__(self, module: ModuleOp) -> None:
        ops = ops_in(module)
        self._functions = {f.sym_name.data: f for f in module.ops if isinstance(f, pl.FunctionOp)}
        self._aliases = ValueFlow(ops)
        self._sources = defaultdict[Hashable, list[Hashable]](list)
        self._steering, self._steering_garbage = set[Hashable](), set[Hashable]()
        self._computing = set[Hashable]()
        """The conditions of the threads' branches and loops that only give values."""
        self._bytes = set[_Bytes]()
        self._roots: dict[SSAValue, set[SSAValue]] = {}
        for op in ops:
            self._add_aliases(op)
        for op in ops:
            self._add_flow(op)
        self._traps = {op: self._inputs(op.operands) for op in ops if is_value_trap(op)}
        for op in self._traps:
            if self.is_settled(op):
                self._steering.update(op.operands)

    def is_settled(self, trap: Operation) -> bool:
        """Whether the verdict of a trap follows from `inputs`, so that a repeat need not run it."""
        inputs = self._traps[trap]
        return not (inputs.tensors or inputs.timing)

    def inputs(self, *, garbage: bool = False, strays: bool = False, all_: bool = False) -> Inputs:
        """The inputs that steer.

        If a launch reads `garbage`, the choices among lanes count too, since they decide where that
        goes. If its loads stray beyond their tiles, any bytes on chip may reach any. `all_` adds
        the inputs that go into any value in memory.
        """
        nodes = [*self._steering, *(self._steering_garbage if garbage or all_ else ())]
        if all_:
            stored = [node for node in self._sources if isinstance(node, _Bytes | _Contents)]
            nodes += [SSBUF, *(source for node in stored for source in self._sources[node])]
        return self._inputs(nodes, strays=strays or all_)

    def inputs_of_all_branches(self) -> Inputs:
        """The inputs that steer, even if only a branch that no check sees."""
        return self._inputs([*self._steering, *self._computing])

    def _inputs(self, nodes: Iterable[Hashable], *, strays: bool = False) -> Inputs:
        def sources(node: Hashable) -> Iterable[Hashable]:
            if not isinstance(node, _Bytes) or node.is_written:
                return self._sources.get(node, ())
            return (
                other
                for other in self._bytes
                if other.is_written
                and other.space is node.space
                and (strays or (other.start < node.end and node.start < other.end))
            )

        found = reachable(nodes, sources)
        tensors = (node.root for node in found if isinstance(node, _Contents))
        return Inputs(
            _positions(node for node in found if isinstance(node, SSAValue) and holds_data(node)),
            _positions(t for t in tensors if isinstance(t.type, pl.TensorType | pl.PtrType)),
            _TIMING in found or sum(isinstance(node, _Updates) for node in found) > 1,
        )

    def _passed(self, call: pl.CallOp | simt.LaunchOp) -> Iterable[tuple[SSAValue, SSAValue]]:
        parameters = self._functions[call.callee.string_value()].body.block.args
        return zip(call.arguments, parameters, strict=True)

    def _add_aliases(self, op: Operation) -> None:
        if isinstance(op, _CALLS):
            for argument, parameter in self._passed(op):
                self._aliases.connect([argument], [parameter])
        elif not op.regions and not isinstance(op, arith.SelectOp):
            references = [
                [value for value in values if not holds_data(value)]
                for values in (op.operands, op.results)
            ]
            if all(references):
                self._aliases.connect(*references)

    def _contents(self, reference: SSAValue, *, is_written: bool = False) -> list[Hashable]:
        """The nodes for what lies behind a tile, a pointer, a tensor or a variable."""
        if reference not in self._roots:
            self._roots[reference] = self._aliases.sources([reference])
        values = self._roots[reference]
        makers = [value.owner for value in values]
        # A view starts inside its source, but may reach past its end.
        sizes = {
            cls: [_footprint(op.result) for op in makers if isinstance(op, cls)]
            for cls in (pl.ReinterpretOp, pl.SliceOp)
        }
        found: list[Hashable] = []
        for op in makers:
            if isinstance(op, pl.MakeTileOp | pl.MakeTileGroupOp):
                space = pl.tile_type_of(op.result).space
                size = max([_footprint(op.result), *sizes[pl.ReinterpretOp]])
                size += sum(sizes[pl.SliceOp])
                is_exact = space is pl.MemorySpace.Vec  # Other memories are read in whole blocks.
                for start in _picked(op, makers):
                    ends = (start, start + size) if is_exact else (0, 1)
                    self._bytes.add(node := _Bytes(space, *ends, is_written))
                    found.append(node)
        return found or [_Contents(value) for value in values]

    def _connect(self, sources: Iterable[Hashable], receivers: Iterable[Hashable]) -> None:
        self._sources[junction := object()] += sources
        for receiver in receivers:
            self._sources[receiver].append(junction)

    def _add_flow(self, op: Any) -> None:
        for channel in channels(op):
            self._connect(channel.sent, channel.receivers)
        if isinstance(op, scf.IfOp | scf.ConditionOp | scf.ForOp):
            self._add_control(op)
        elif isinstance(op, _CALLS):
            for argument, parameter in self._passed(op):
                self._connect([argument], [parameter])
            self._steering.update(op.operands[len(op.arguments) :])  # The sizes of a launch.
        elif op.regions and op.dialect_name() != "scf":
            self._steering.update(op.operands)
        elif not (op.regions or op.has_trait(IsTerminator) or is_value_trap(op)):
            self._add_op(op)
            self._add_choices(op)

    def _add_control(self, op: scf.IfOp | scf.ConditionOp | scf.ForOp) -> None:
        steered: Any = op.parent_op() if isinstance(op, scf.ConditionOp) else op
        if _only_computes(steered):
            self._connect(conditions(op), steered.results)
            self._steering_garbage.update(conditions(op))
            self._computing.update(conditions(op))
        else:
            self._steering.update(conditions(op))

    def _add_op(self, op: Any) -> None:
        is_pure = touched_state(op) <= {REPORTS} and all(map(holds_data, op.results))
        read: list[Hashable] = [_TIMING] if isinstance(op, pl.AtomicOp | pl.GetCycleOp) else []
        written: list[Hashable] = [*op.results]
        for name, value in named_operands(op):
            is_watched = _is_mask(value) and clients_of(op)
            if not (is_pure or _is_data(op, name)) or is_watched:
                self._steering.add(value)
            read.append(value)
        for effect in effects_of(op):
            is_written = effect.kind is MemoryEffectKind.WRITE
            if effect.resource == SSBUF:
                (written if is_written else read).append(SSBUF)
            elif effect.resource in _MEMORIES and isinstance(effect.value, SSAValue):
                nodes = self._contents(effect.value, is_written=is_written)
                (written if is_written else read).extend(nodes)
        if isinstance(op, simt.AtomicOp):
            self._connect([_TIMING], op.results)
            read.append(_order_of(op))
        elif isinstance(op, simt.PollOp):
            self._steering.add(_TIMING)
        if isinstance(op, vf.MoveOp) and op.mask and _merges_garbage(op):
            self._steering.add(op.mask)  # While it is all true, no garbage is read.
        if isinstance(op, check.CheckOp):
            self._steering.update(() if isinstance(op, check.LogOp) else read)
        elif name := _INDEX_TILES.get(type(op)):
            self._steering.update(self._contents(getattr(op, name)))
        self._connect(read, written)

    def _add_choices(self, op: Any) -> None:
        """Notes the operands whose values decide which lanes of others reach the result."""
        choosers = [value for value in op.operands if _is_mask(value)]
        if isinstance(op, arith.SelectOp | pl.SelectOp | vf.GatherLanesOp):
            choosers.append(getattr(op, "bits", None) or getattr(op, "index", op.operands[0]))
        elif isinstance(op, pl.SortingOp) or (isinstance(op, _ABSORBING) and _is_on_integers(op)):
            # The checker itself notes when a register's data has hidden garbage.
            choosers += (value for value in op.operands if not isinstance(value.type, vf.RegType))
        for value in choosers:
            self._steering_garbage.update([value] if holds_data(value) else self._contents(value))


def _picked(maker: pl.MakeTileOp | pl.MakeTileGroupOp, others: list[Any]) -> list[int]:
    """The addresses of a tile, or of those slots of a group that some other ops may pick."""
    pickers = [op for op in others if isinstance(op, pl.GroupAccessOp | pl.SlotOp)]
    slots = {constant_int(op.index) if isinstance(op, pl.SlotOp) else None for op in pickers}
    is_any = isinstance(maker, pl.MakeTileOp) or not slots or None in slots
    return [start for slot, start in enumerate(maker.addresses) if is_any or slot in slots]


def _merges_garbage(op: vf.MoveOp) -> bool:
    maker = op.merge.owner if op.merge else None
    return isinstance(maker, vf.MoveOp) and maker.undefined is not None


def _footprint(tile: SSAValue) -> int:
    return pl.tile_type_of(tile).data.footprint


def _is_on_integers(op: Operation) -> bool:
    dtype = getattr(op.operands[0].type, "dtype", None)
    is_bitwise = isinstance(op, vf.BitwiseOp)
    return is_bitwise or dtype is None or not dtype.is_float()


def _positions(values: Iterable[SSAValue]) -> frozenset[int]:
    return frozenset(
        value.index
        for value in values
        if isinstance(value, BlockArgument) and isinstance(value.block.parent_op(), pl.KernelOp)
    )
