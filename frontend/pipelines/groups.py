"""Declaring shared groups: tile groups and tensor views that have event ids."""

import ast
from collections import Counter

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.errors import InvalidArgument, OutOfRange, Position
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.pipelines.outline import Outline, SharedGroup
from pypto_mlir.releases import forms


class _UnspeltTypes(dict[int, tuple[pl.TileSpec, Position]]):
    """The tile types that do not spell their memory, by identity, and where each was written."""


class _Declarations(Counter[Position]):
    """How many shared groups one kind of core has declared at each position."""


def note_tile_type(spec: pl.TileSpec, call: ast.Call) -> None:
    builder = emitter()
    # A type with positional arguments is reported as such.
    if not builder.iteration.is_pipelined or call.args:
        return
    match next((k.value for k in call.keywords if k.arg == "target_memory"), None):
        case ast.Attribute(value=ast.Attribute(attr="MemorySpace") | ast.Name(id="MemorySpace")):
            pass
        case _:
            builder.local(_UnspeltTypes)[id(spec)] = spec, builder.position


def declare(value: SSAValue, depth: int | None, ids: dict[str, tuple[int, ...]]) -> None:
    """Checks the lists of `ids` of a tile group or a tensor view, and records it as shared."""
    builder, type_ = emitter(), value.type
    is_group = isinstance(type_, pl.TileGroupType)
    for role, given in ids.items():
        if is_group and type_.tile.space not in (pl.MemorySpace.Vec, pl.MemorySpace.Mat):
            raise InvalidArgument(
                f"{role} belongs to a Vec or Mat group, which passes between cores, not to one in "
                f"{type_.tile.space.name}"
            )
        if len(given) not in (1, slots := depth or len(given) or 1):
            raise InvalidArgument(
                f"{role} has {len(given)} ids for {slots} slots; give one per slot, or one for all"
            )
        if not all(0 <= id_ < pl.EVENT_COUNT for id_ in given):
            raise OutOfRange(
                f"{role} is {list(given)}, but an event id is in [0, {pl.EVENT_COUNT - 1}]"
            )
    position, counts = builder.position, builder.local(_Declarations)
    counts[position] += 1
    longest = max(map(len, ids.values()))
    group = SharedGroup(position, depth or (longest if longest > 1 else None), ids)
    groups = builder.iteration.shared(Outline).groups
    groups.setdefault((position, counts[position]), group).values.append(value)


def check_tile_type(spec: pl.TileSpec) -> None:
    """Checks how the type of a shared group was written."""
    if unspelt := emitter().local(_UnspeltTypes).get(id(spec)):
        portability.check(forms.UNSPELT_TARGET_MEMORY, position=unspelt[1])
        emitter().iteration.shared(Outline).is_serial = True
