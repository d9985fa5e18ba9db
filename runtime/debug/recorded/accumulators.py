"""Accumulators: values that one op computes, trip after trip, from its own last result."""

import re
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.runtime.debug.recorded.history import History, Origin, Part
from pypto_mlir.runtime.debug.recorded.ports import Port
from pypto_mlir.runtime.debug.recorded.rules import Role, Source, sources_of
from pypto_mlir.runtime.debug.recorded.steps import op_name, value_at

_MOST_TRIPS = 512


def place_of(port: Port) -> tuple[Any, ...]:
    """The op with its call. An explanation that comes back to one has gone round a loop."""
    event = port.event
    return event.op, event.caller and event.caller.op


def repetition(one: Port, other: Port) -> str:
    """What to call two runs of one op: trips if they are of one loop, unlike those of atomics."""
    events = (port.event for port in (one, other))
    workers = {(e.trace, e.on_cube, e.core, e.block, e.thread_block, e.warp) for e in events}
    return "trip" if len(workers) == 1 else "run"


class Accumulation(NamedTuple):
    """The trips that have led to one element of an accumulator."""

    operand: Any
    """The key of the port through which the op reads its last result."""
    trips: int
    chief: Part | None
    """The trip that matters most, unless that is the last."""
    start: list[Origin] | None
    """Where its first value comes from, unless that is too many trips back."""
    unit: str
    """The `repetition` from its first trip to its last."""


def _data(part: Part) -> list[Source]:
    sources = (s for s in sources_of(part.port, part.at[:1]) if isinstance(s, Source))
    return [source for source in sources if source.role is Role.DATA and len(source.at) == 1]


def _makers(history: History, source: Source) -> list[Origin]:
    return [o for o in history.origins(source) if not (isinstance(o, Part) and o.steers)]


def _trip_before(history: History, part: Part) -> tuple[Source, Part] | None:
    for source in _data(part):
        for origin in _makers(history, source):
            if isinstance(origin, Part) and place_of(origin.port) == place_of(part.port):
                return source, origin
    return None


def accumulation(history: History, port: Port, element: int) -> Accumulation | None:
    """That of an element, if it is an accumulator's."""
    trips, operand = [Part(port, np.array([element]))], None
    while len(trips) < _MOST_TRIPS and (found := _trip_before(history, trips[-1])):
        operand = found[0].port.key
        trips.append(found[1])
    values = [value_at(trip.port, int(trip.at[0])) for trip in trips]
    if len(trips) == 1 or any(value is None for value in values):
        return None
    start = None
    if len(trips) < _MOST_TRIPS:
        first = [source for source in _data(trips[-1]) if source.port.key == operand][:1]
        start = [origin for source in first for origin in _makers(history, source)]
        values += [value_at(source.port, int(source.at[0])) for source in first]
    with np.errstate(invalid="ignore"):
        totals = np.array([value for value in values if value is not None], np.float64)
        changes = np.where(totals[:-1] == totals[1:], 0, abs(totals[:-1] - totals[1:]))
    changes[np.isnan(totals[1:])] = 0  # A NaN counts only in the trip that brings it.
    if re.search("max|min", op_name(port.event.op)):  # Only the last change of an extreme lasts.
        changes = changes != 0
    number = int(np.argmax(changes))
    chief, unit = trips[number] if number else None, repetition(port, trips[-1].port)
    return Accumulation(operand, len(trips), chief, start, unit)
