"""Settles the `compact` of a tile, whose default depends on the release.

A `pl.TileType(...)` keeps what its author wrote, since host code may make one before any release
is pinned. The tiles that are made from it have the settled value.
"""

from dataclasses import replace

from xdsl.ir import Attribute

from pypto_mlir.dialects import pl
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.releases.meanings import OMITTED_COMPACT, Compact

_DEFAULTS = {Compact.FULL: 0, Compact.PACKED: 1, Compact.AS_WRITTEN: None}


def settled(spec: pl.TileSpec) -> pl.TileSpec:
    """The spec of a tile that is declared so.

    A `compact` without effect becomes 0, or 1 for a convolution's tile, which is always packed.
    """
    compact = spec.compact if spec.can_be_packed else int(spec.is_conv)
    if compact is None:
        default = _DEFAULTS[portability.meaning_of(OMITTED_COMPACT)]
        compact = emitter().iteration.facts.get((OMITTED_COMPACT, spec), default)
    return replace(spec, compact=compact, declared_compact=spec.compact)


def as_declared(spec: pl.TileSpec) -> pl.TileSpec:
    """The inverse of `settled`."""
    return replace(spec, compact=spec.declared_compact)


def reconcile(*types: Attribute) -> None:
    """Has the next translation give two tiles that meet one type, if only one states `compact`.

    The kernel builds only with the release whose default is that value.
    """
    tiles = [type_.tile if isinstance(type_, pl.TileGroupType) else type_ for type_ in types]
    specs = {tile.data.compact: tile.data for tile in tiles if isinstance(tile, pl.TileType)}
    if omitted := specs.pop(None, None):
        for compact, spec in specs.items():
            if compact in (0, 1) and replace(spec, compact=None) == omitted:
                iteration = emitter().iteration
                iteration.facts[OMITTED_COMPACT, omitted] = compact
                iteration.has_new_facts = True
