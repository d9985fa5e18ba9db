"""Pairing the sets and the waits of different cores. The n-th of each on a channel is a meeting."""

from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.placement import Core, core_of
from pypto_mlir.lowering.abi.timing import Action, Meeting
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.steps import spans_blocks
from pypto_mlir.runtime.profiling.tables import Array, ranks, table

_OWNERS, _TURN_BITS = 128, 32


class _Owner(IntEnum):
    """What has a channel of its own."""

    LAUNCH = auto()
    BLOCK = auto()
    VECTOR_CORE = auto()


class _Channel(NamedTuple):
    owner: _Owner
    name: object
    has_turns: bool = False
    """Whether the event's subject says which meeting it is for."""


def _channel_of(op: Any) -> _Channel:
    if isinstance(op, pl.KernelOp):
        return _Channel(_Owner.BLOCK, "start")
    if isinstance(op, pl.SyncAllOp):
        return _Channel(_Owner.LAUNCH, op.core_type.data, has_turns=True)
    if isinstance(op, pl.SyncBlockOp):
        return _Channel(_Owner.BLOCK, "stage")
    if isinstance(op, check.StageEventOp):
        return _Channel(_Owner.VECTOR_CORE, op.event, has_turns=True)
    if spans_blocks(op):
        return _Channel(_Owner.LAUNCH, core_of(op))
    if op.sync_mode.data is pl.CrossCoreSyncMode.INTER_SUBBLOCK:
        return _Channel(_Owner.BLOCK, "subblocks")
    goes_to_cube = isinstance(op, pl.WaitCrossCoreOp) == (core_of(op) is Core.CUBE)
    return _Channel(_Owner.VECTOR_CORE, goes_to_cube)


def pair_events(events: Events, steps: Array) -> tuple[Array, Array, Array]:
    """The events that set or wait, the meeting of each, and the meetings with their cores.

    The first meetings are the starts of the blocks.
    """
    meets = np.isin(steps["action"], (Action.ARRIVE, Action.AWAIT))
    numbers = {_channel_of(events.program.kernel): 0}
    facts = np.zeros((len(steps), 3), np.int64)
    for op, forms in events.forms_by_site.items():
        if meets[forms].any():
            channel = _channel_of(op)
            facts[forms] = (
                numbers.setdefault(channel, len(numbers)),
                channel.owner,
                channel.has_turns,
            )
    chosen = np.flatnonzero(meets[events.form])
    form, core = events.form[chosen], events.core[chosen].astype(np.int64)
    (number, owner, has_turns), members = facts[form].T, len(events.program.members)
    first = core - core % members
    vector_core = np.where(core == first, first + 1 + events.headers["part"][form], core)
    place = np.select([owner == _Owner.BLOCK, owner == _Owner.VECTOR_CORE], [first, vector_core])
    channel = (number * pl.EVENT_COUNT + events.headers["detail"][form]) * _OWNERS + place
    is_wait = steps["action"][form] == Action.AWAIT
    turn = np.where(
        has_turns, events.subject[chosen], ranks((channel * _OWNERS + core) * 2 + is_wait)
    )
    names, meeting = np.unique(
        channel << _TURN_BITS | turn % (1 << _TURN_BITS), return_inverse=True
    )
    meetings, is_global = table(Meeting, len(names)), owner == _Owner.LAUNCH
    meetings["first_core"][meeting] = np.where(is_global, 0, first)
    meetings["end_of_cores"][meeting] = np.where(is_global, events.core_count, first + members)
    meetings["latest"] = -1
    return chosen, meeting, meetings
