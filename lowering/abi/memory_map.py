"""Where the on-chip memories and the scratch areas lie in the memory of a core."""

from itertools import accumulate

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.abi.core import Core
from pypto_mlir.lowering.abi.cube import PANELS, WAYS, CubeState
from pypto_mlir.lowering.abi.findings import FindingRecord
from pypto_mlir.lowering.abi.records import WORD_BYTES, round_up

VEC_BYTES = pl.SPACES[pl.MemorySpace.Vec].capacity
PADDING_BYTES = 4096
"""Around each memory, so that a partial store may read and write back a whole vector."""
VEC_OFFSET = 3 * PADDING_BYTES
HOOK_TABLE_OFFSET, MAX_HOOKS = Core.SIZE, 16
"""After the header, a pointer to the memory that each of `lowering.native.hooks` has asked for."""
assert HOOK_TABLE_OFFSET + MAX_HOOKS * WORD_BYTES <= VEC_OFFSET - PADDING_BYTES
SCRATCH_AREAS = 3
"""Stand-ins for Vec memory, which hold the sources of an op while it overwrites them."""
AREA_BYTES = VEC_BYTES + PADDING_BYTES

_CUBE_SPACES = [space for space in pl.SPACES if space is not pl.MemorySpace.Vec]
*_cube_offsets, ON_CHIP_BYTES = accumulate(
    (pl.SPACES[space].capacity + PADDING_BYTES for space in _CUBE_SPACES), initial=VEC_OFFSET
)
"""The end of the last on-chip memory, on either kind of core."""
CUBE_OFFSETS = dict(zip(_CUBE_SPACES, _cube_offsets, strict=True))
"""A cube core has these spaces where a vector core has Vec and its scratch areas."""
STAGING_OFFSET = ON_CHIP_BYTES
"""A stand-in for Acc, which holds a result on its way elsewhere."""
WIDENED_OFFSET = STAGING_OFFSET + pl.SPACES[pl.MemorySpace.Acc].capacity + PADDING_BYTES
WIDENED_BYTES = 8 * pl.SPACES[pl.MemorySpace.Left].capacity + 10 * PADDING_BYTES
"""A widened operand: for 4-bit elements eight times its size, with gaps between its strips."""
PANELS_OFFSET = WIDENED_OFFSET + 2 * WIDENED_BYTES
PANEL_BYTES = WIDENED_BYTES // WAYS
"""The cache of `lowering.library.panels`."""
SPOOL_OFFSET = PANELS_OFFSET + 2 * PANELS * PANEL_BYTES
SPOOL_BYTES = pl.SPACES[pl.MemorySpace.Acc].capacity
"""The terms of `lowering.library.spool`."""
CUBE_STATE_OFFSET = SPOOL_OFFSET + SPOOL_BYTES
SSBUF_OFFSET = round_up(CUBE_STATE_OFFSET + CubeState.SIZE, PADDING_BYTES)
"""The offset of SSBUF, which lies in a block's first core."""
PITCHES_OFFSET, PITCHES_BYTES = SSBUF_OFFSET + pl.SSBUF_BYTES + PADDING_BYTES, VEC_BYTES // 8
"""The table of `lowering.pl.pitches`."""
FOOTPRINTS_OFFSET = PITCHES_OFFSET + PITCHES_BYTES
"""The cache of inspectors' results; see `lowering.elision.inspector`."""
FOOTPRINT_ENTRIES, FOOTPRINT_ENTRY_BYTES = 8 * WORD_BYTES, 1024
"""The cache has an entry for each bit of the word `cached_footprints`."""
FOOTPRINT_WAYS = 2
CACHED_FOOTPRINTS = FOOTPRINT_ENTRIES - FOOTPRINT_WAYS
"""The entries that belong to one call each. All later calls share the rest."""
FINDINGS_OFFSET = FOOTPRINTS_OFFSET + FOOTPRINT_ENTRIES * FOOTPRINT_ENTRY_BYTES
"""The table of `FindingRecord`s, in a thread's first core."""
MAX_FINDINGS, FINDING_BYTES = 511, 256
assert FindingRecord.SIZE <= FINDING_BYTES
CORE_BYTES = round_up(FINDINGS_OFFSET + MAX_FINDINGS * FINDING_BYTES, PADDING_BYTES)
