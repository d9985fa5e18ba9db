"""Loads and stores at multiples of the element size, alone or in chains."""

from pypto_mlir.dialects import vf
from pypto_mlir.errors import InvalidArgument, OutOfRange
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register, Scalar, to_host
from pypto_mlir.frontend.vf.addressing import (
    Address,
    AddressRegister,
    Elements,
    Offset,
    advance,
    locate,
)
from pypto_mlir.frontend.vf.chains import (
    LoadChain,
    StoreChain,
    new_identity,
    note_access,
    note_boundary,
)
from pypto_mlir.frontend.vf.squeeze import store_squeezed

__all__ = [
    "load",
    "load_unalign",
    "load_unalign_init",
    "load_unalign_pre",
    "store",
    "store_unalign",
    "store_unalign_post",
    "unalign_reg_for_store",
]


def _load(tile: Address, stride: Elements | None, post_update: bool) -> Register:
    address = locate(tile, stride if stride is not None else 0, post_update or stride is not None)
    return Register(emitter().value(vf.LoadUnalignOp, *address, to=vf.RegType(tile.dtype)))


def _lanes(src: Register) -> int:
    return vf.REGISTER_BYTES // src.dtype.size


def _append(tile: Address, src: Register, count: Number) -> None:
    lanes = scalars.index(count, "the count of lanes")
    if not isinstance(count, Scalar) and scalars.compare("lt", count, 0):
        raise OutOfRange(f"the count of lanes to store cannot be negative, but is {to_host(count)}")
    emitter().op(vf.StoreUnalignOp, *advance(tile, count, src.dtype.size), src.ssa, lanes)


@vf_operation()
def load(
    tile: Address,
    stride: Elements | None = None,
    *,
    post_update: bool = False,
    repeat_stride: Number | None = None,
    count: Number | None = None,
) -> Register:
    """The 256 bytes at the pointer; with `stride`, at its cursor, which moves so many elements.

    The other options are older, and have no effect.
    """
    return _load(tile, stride, post_update=False)


@vf_operation()
def store(
    tile: Address,
    src: Register,
    count: Number | None = None,
    *,
    post_update: bool = False,
    repeat_stride: Number = 0,
) -> None:
    """Writes the first `count` lanes, by default all, at the pointer's cursor, and moves past them.

    The other options are older, and have no effect.
    """
    count = _lanes(src) if count is None else count
    if not isinstance(count, Scalar) and scalars.compare("gt", count, _lanes(src)):
        raise OutOfRange(
            f"vf.store writes at most the {_lanes(src)} lanes of a register of {src.dtype!r}, "
            f"but its count is {to_host(count)}"
        )
    _append(tile, src, count)


@vf_operation()
def load_unalign_init() -> LoadChain:
    """An alignment register for a chain of `load_unalign` calls."""
    return LoadChain(new_identity())


@vf_operation()
def load_unalign_pre(align_reg: LoadChain, tile: Address) -> None:
    """Primes the alignment register, which a chain needs before its first load."""
    note_boundary(align_reg)


@vf_operation()
def load_unalign(
    align_reg: LoadChain,
    tile: Address,
    stride: Elements | None = None,
    *,
    post_update: bool = False,
) -> Register:
    """The 256 bytes at the pointer; with `stride` or `post_update`, at its cursor.

    The cursor then moves `stride` elements.
    """
    note_access(align_reg, "vf.load_unalign_pre")
    return _load(tile, stride, post_update)


@vf_operation()
def unalign_reg_for_store() -> StoreChain:
    """An alignment register for a chain of `store_unalign` or `squeeze_store_unalign` calls.

    At most four can be live at once, each from its first store to its last use.
    """
    return StoreChain(new_identity())


@vf_operation()
def store_unalign(
    tile: Address,
    src: Register | Mask,
    align_reg: StoreChain,
    stride: Number | AddressRegister | None = None,
    *,
    post_update: bool = False,
) -> None:
    """Writes the first `stride` lanes at the pointer's cursor, and moves past them.

    That needs `post_update=True`. With an address register as `stride`, all lanes go to that
    offset. With no `stride` this is the older name of `squeeze_store_unalign`.

    A mask is appended at the cursor as one bit for each lane of the tile's dtype.
    """
    if isinstance(src, Mask):
        if stride is not None:
            raise InvalidArgument("vf.store_unalign of a mask takes no stride; leave it out")
        address = advance(tile, vf.REGISTER_BYTES // tile.dtype.size // 8, 1)
        emitter().op(vf.StoreMaskUnalignOp, *address, src.ssa)
    elif stride is None:
        return store_squeezed(tile, src, align_reg, "vf.store_unalign_post")
    elif isinstance(stride, AddressRegister):
        count = emitter().constant(_lanes(src))
        emitter().op(vf.StoreUnalignOp, *locate(tile, stride), src.ssa, count)
    elif post_update:
        _append(tile, src, stride)
    else:
        raise InvalidArgument("vf.store_unalign with a count of lanes needs post_update=True")
    note_access(align_reg, "vf.store_unalign_post")


@vf_operation()
def store_unalign_post(
    tile: Address,
    align_reg: StoreChain,
    stride: Offset = 0,
    *,
    post_update: bool = False,
) -> None:
    """Ends a chain of stores. With `post_update`, the cursor moves `stride` elements."""
    note_boundary(align_reg)
    locate(tile, stride, post_update)
