"""The alignment registers of unaligned chains, and the checks that a chain is complete."""

from collections import defaultdict
from typing import NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, Region, SSAValue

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


_MAX_LIVE_STORE_CHAINS = 4


class _Call(NamedTuple):
    register: LoadChain | StoreChain
    position: Position
    missing: str | None
    """The call that an access depends on, or None for that call itself."""
    number: int
    """Its place among the function's calls, in source order."""
    within: dict[Operation, Region]
    """The loops and branches around it, and the body or arm of each."""

    def excludes(self, other: "_Call") -> bool:
        """Whether the two lie in different arms of one `if`."""
        return any(other.within.get(op, region) is not region for op, region in self.within.items())

    def shares_loop(self, other: "_Call", without: "_Call") -> bool:
        shared = (self.within.keys() & other.within.keys()) - without.within.keys()
        return any(isinstance(op, pl.ForOp | pl.LoopOp) for op in shared)


def _is_live(chain: list[_Call], here: _Call) -> bool:
    """Whether `here` may run between a store of a chain and a later use of its register."""
    stores = [call for call in chain if call.missing]
    has_begun = any(
        (call.number <= here.number and not call.excludes(here))
        or call.shares_loop(here, without=chain[-1])
        for call in stores
    )
    return has_begun and any(
        (call.number >= here.number and not call.excludes(here))
        or call.shares_loop(here, without=stores[0])
        for call in chain
    )


def _check_pressure(calls: list[tuple[_Call, set[SSAValue]]]) -> None:
    """Refuses more store registers at once than the hardware has, since it cannot spill them."""
    chains = defaultdict[frozenset[SSAValue], list[_Call]](list)
    for call, values in calls:
        if isinstance(call.register, StoreChain):
            chains[frozenset(v for v in values if isinstance(v.owner, pl.ZeroOp))].append(call)
    if len(chains) <= _MAX_LIVE_STORE_CHAINS:
        return
    # In a loop all the chains are live at each store, so blame the one that begins last.
    for call in (call for chain in reversed(chains.values()) for call in chain if call.missing):
        live = sum(_is_live(chain, call) for chain in chains.values())
        if live > _MAX_LIVE_STORE_CHAINS:
            raise InvalidOperation(
                f"{live} alignment registers for stores are live here, but the hardware has "
                f"{_MAX_LIVE_STORE_CHAINS}; end a chain with {call.missing} before this one begins",
                call.position,
            )


class _Chains:
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        emitter().deferred.append(self._check)

    def _check(self) -> None:
        if emitter().iteration.unresolved:  # Some statements were left out.
            return
        calls = [(call, origins.definitions(call.register.ssa)) for call in self.calls]
        _check_pressure(calls)
        primed = {value for call, values in calls if not call.missing for value in values}
        flushed = set[SSAValue]()
        for (register, position, missing, *_), values in reversed(calls):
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


def _note(register: LoadChain | StoreChain, missing: str | None) -> None:
    builder, within = emitter(), dict[Operation, Region]()
    region = builder.point.block.parent
    while region is not None and (op := region.parent) is not None:
        within[op], region = region, op.parent_region()
    calls = builder.local(_Chains).calls
    calls.append(_Call(register, builder.position, missing, len(calls), within))


def note_access(register: LoadChain | StoreChain, needs: str) -> None:
    """Records a load or store, which is sound only together with the call `needs`."""
    _note(register, needs)


def note_boundary(register: LoadChain | StoreChain) -> None:
    """Records the `_pre` of a load chain or the `_post` of a store chain."""
    _note(register, None)
