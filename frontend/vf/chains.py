"""The alignment registers of unaligned chains, and the checks that a chain is complete."""

from typing import NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.errors import InvalidOperation, Position
from pypto_mlir.frontend import origins
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.values import Handle


class LoadChain(Handle):
    NOUN = "an alignment register from vf.load_unalign_init()"


class StoreChain(Handle):
    NOUN = "an alignment register from vf.unalign_reg_for_store()"


def new_identity() -> SSAValue:
    """A value that only tells one alignment register from another. No access reads it."""
    return emitter().value(pl.ZeroOp, to=i1)


class _Call(NamedTuple):
    register: LoadChain | StoreChain
    position: Position
    missing: str | None
    """The call that an access depends on, or None for that call itself."""


class _Chains:
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        emitter().deferred.append(self._check)

    def _check(self) -> None:
        if emitter().iteration.unresolved:  # Some statements were left out.
            return
        calls = [(call, origins.definitions(call.register.ssa)) for call in self.calls]
        primed = {value for call, values in calls if not call.missing for value in values}
        flushed = set[SSAValue]()
        for (register, position, missing), values in reversed(calls):
            if missing and isinstance(register, LoadChain) and not values & primed:
                raise InvalidOperation(
                    f"this load's alignment register is never primed; call {missing} first",
                    position,
                )
            if missing and isinstance(register, StoreChain) and not values & flushed:
                emitter().warn(
                    f"no {missing} follows this store, so the device would lose the bytes after "
                    "its last 32-byte boundary",
                    position,
                )
            flushed |= values


def note_access(register: LoadChain | StoreChain, needs: str) -> None:
    """Records a load or store, which is sound only together with the call `needs`."""
    emitter().local(_Chains).calls.append(_Call(register, emitter().position, needs))


def note_boundary(register: LoadChain | StoreChain) -> None:
    """Records the `_pre` of a load chain or the `_post` of a store chain."""
    emitter().local(_Chains).calls.append(_Call(register, emitter().position, None))
