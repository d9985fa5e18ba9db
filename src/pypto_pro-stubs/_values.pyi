"""The values of a kernel, as a type checker sees them. The other stubs are generated.

The compiler gives values their attributes and operators by dispatch, so there is no class to read
these from. Where one type could be wrong, it is `Any`.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeAlias, TypeVar

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.runtime import jit
from pypto_pro.language import TileType

Decorated = TypeVar("Decorated", bound=Callable[..., Any])

# A name that is assigned this is `Any` both as a value and as an annotation.
ANY: Any

Scalar: TypeAlias = Any
"""A run-time number. It mixes freely with Python's, and a name may change its dtype."""
Struct: TypeAlias = Any
"""A record from `pl.struct`, or tiling data."""
StructArray: TypeAlias = Any
"""The records from `pl.struct_array`."""
Array: TypeAlias = Any
"""The scalars from `pl.array`."""

class Number(Protocol):
    """A Python or NumPy number, or a run-time scalar."""

    def __float__(self) -> float: ...

class Integer(Protocol):
    """A Python or NumPy integer that is known at compile time."""

    def __index__(self) -> int: ...

# mypy reads each subscript in an annotation as a list of types, unless its base is an `Any`
# variable. It alone looks inside `if False`, and it keeps the first definition of a name.
if False:
    from pypto_pro._values import ANY as Ptr
    from pypto_pro._values import ANY as Tensor
    from pypto_pro._values import ANY as Tile

# These two derive from `Any` so that a parameter can be rebound: `x = pl.make_tensor(x, ...)`.
class Tensor(Any):  # type: ignore[no-redef]
    """Global memory: `pl.Tensor[shape, dtype]`, optionally with a layout and a direction.

    An extent is a positive integer, `pl.DYNAMIC` or `pl.STATIC`; a final `...` stands for any
    number of STATIC axes.
    """

    shape: tuple[Any, ...]
    """The extents. A DYNAMIC one is a run-time INT64, and the others are constants."""
    dtype: DataType

    def __init__(
        self, shape: Any = None, dtype: Any = None, *options: Any, **named: Any
    ) -> None: ...
    def __class_getitem__(cls, items: Any) -> Any: ...
    def __getitem__(self, indices: Any) -> Scalar: ...
    def __setitem__(self, indices: Any, value: Number) -> None: ...

class Ptr(Any):  # type: ignore[no-redef]
    """`pl.Ptr[dtype]`: the address of a tensor of any dtype and shape, or None."""

    dtype: DataType

    def __init__(self, dtype: Any = None) -> None: ...
    def __class_getitem__(cls, dtype: Any) -> Any: ...
    def __add__(self, offset: Number) -> Ptr: ...
    def __radd__(self, offset: Number) -> Ptr: ...
    def __sub__(self, offset: Number) -> Ptr: ...

class Tile:  # type: ignore[no-redef]
    """A window on on-chip memory. `pl.Tile[[rows, columns], dtype]` documents a parameter.

    `tile[i, j]` is an element and `tile[a:b, c:d]` a slice. In a vector function,
    `tile + offset` is a pointer.
    """

    shape: tuple[int, ...]
    """The declared rows and columns."""
    valid_shape: tuple[Any, ...]
    """The rows and columns that ops cover, as `pl.set_validshape` last set them."""
    type: TileType
    dtype: DataType

    def __init__(self, *arguments: Any, **keywords: Any) -> None: ...
    def __class_getitem__(cls, items: Any) -> Any: ...
    def __getitem__(self, indices: Any) -> Any: ...
    def __setitem__(self, indices: Any, value: Number) -> None: ...
    def __add__(self, offset: Number) -> Any: ...
    def __radd__(self, offset: Number) -> Any: ...
    def __sub__(self, offset: Number) -> Any: ...

class TileGroup:
    """A ring of tiles with a cursor, from `pl.make_tile_group`."""

    def next(self) -> Tile:
        """Advances the cursor round the ring and gives the slot that it reaches."""
    def current(self) -> Tile:
        """The slot under the cursor."""
    def previous(self) -> Tile:
        """The slot before the cursor."""
    def __getitem__(self, slot: Number) -> Tile: ...

class Pointer:
    """`tile + offset`, in a vector function."""

class Register:
    """A data register of 256 bytes."""

class Mask:
    """A mask register, which says which lanes are active."""

class AddressRegister:
    """An offset from `vf.create_addr_reg`."""

class LoadChain:
    """An alignment register from `vf.load_unalign_init`."""

class StoreChain:
    """An alignment register from `vf.unalign_reg_for_store`."""

class Range:
    """A `pl.range`, for `for` and `in`."""

    def __iter__(self) -> Iterator[Scalar]: ...
    def __contains__(self, value: Number) -> bool: ...

class Section:
    """Code that only one kind of core runs."""

    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class SimtFunction:
    """A SIMT entry. In a vector section, `f[x](args)` to `f[x, y, z](args)` launch it."""

    __name__: str

    def __getitem__(self, threads: Any) -> Callable[..., None]: ...

class _Group:
    def sync(self) -> None:
        """A barrier among the members."""
    def thread_rank(self) -> Scalar:
        """The caller's number among the members, in the order of their linear indices."""
    def size(self) -> Scalar:
        """The number of members."""

class Block(_Group):
    """The threads of a block, from `pl.simt.this_thread_block`."""

    def thread_index(self) -> Any:
        """As `pl.simt.thread_idx`."""
    def group_index(self) -> Any:
        """As `pl.simt.block_idx`."""
    def group_dim(self) -> Any:
        """As `pl.simt.block_dim`."""

class Grid(_Group):
    """All threads of a SIMT kernel, from `pl.simt.this_grid`. Ranks and counts are UINT64."""

    def block_index(self) -> Any:
        """As `pl.simt.block_idx`."""
    def group_dim(self) -> Any:
        """As `pl.simt.grid_dim`."""
    def block_rank(self) -> Scalar:
        """The block's number in the grid, in which x counts fastest."""
    def num_blocks(self) -> Scalar:
        """The number of blocks in the grid."""
    def is_valid(self) -> bool:
        """Always true."""

class _LaneGroup(_Group):
    def meta_group_rank(self) -> Scalar:
        """The group's number among those into which its parent was split."""
    def meta_group_size(self) -> Scalar:
        """The number of groups into which its parent was split."""
    def any(self, predicate: Number, /) -> Scalar:
        """The INT32 1 if the predicate holds for some member, else 0."""
    def all(self, predicate: Number, /) -> Scalar:
        """The INT32 1 if the predicate holds for every member, else 0."""
    def ballot(self, predicate: Number, /) -> Scalar:
        """A UINT32 with a bit for the rank of each member whose predicate holds."""
    def shfl(self, value: Number, rank: Number, /) -> Scalar:
        """The `value` of the member `rank % size()`."""
    def shfl_up(self, value: Number, delta: Number, /) -> Scalar:
        """The `value` of the member `delta` ranks below, or the caller's own if there is none."""
    def shfl_down(self, value: Number, delta: Number, /) -> Scalar:
        """The `value` of the member `delta` ranks above, or the caller's own if there is none."""

class Segment(_LaneGroup):
    """An aligned run of lanes, from `pl.simt.tiled_partition`."""

    def shfl_xor(self, value: Number, mask: Number, /) -> Scalar:
        """The `value` of the member `thread_rank() ^ mask`."""

class Subset(_LaneGroup):
    """Some lanes of a warp, from `pl.simt.coalesced_threads` or `pl.simt.binary_partition`."""

class Kernel(jit.Kernel):
    """A kernel. `k(args)`, `k[blocks](args)` and `k[stream, blocks, keys...](args)` launch it."""

    __name__: str
    __wrapped__: Callable[..., Any]
    __call__: Callable[..., None]
