"""Conversion between source positions and MLIR locations."""

from functools import lru_cache

from xdsl.dialects.builtin import (
    CallSiteLoc,
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation

from pypto_mlir.dialects.construction import unverified
from pypto_mlir.errors import Position

_file = lru_cache(maxsize=256)(StringAttr)


@lru_cache(maxsize=256)
def location_of(position: Position) -> LocationAttr:
    line, column = (
        unverified(IntAttr, data=position.line),
        unverified(IntAttr, data=position.column),
    )
    here = unverified(FileLineColLoc, filename=_file(position.file), line=line, column=column)
    return CallSiteLoc(here, location_of(position.caller)) if position.caller else here


def position_in(location: Attribute) -> Position | None:
    if type(location) is FileLineColLoc:
        return Position(location.filename.data, location.line.data, location.column.data)
    if type(location) is CallSiteLoc and (callee := position_in(location.callee)):
        return callee._replace(caller=position_in(location.caller))
    return None


def position_of(op: Operation | None) -> Position | None:
    """Where `op` came from, or failing that the nearest op around it."""
    while op is not None:
        if position := position_in(op.location):
            return position
        op = op.parent_op()
    return None
