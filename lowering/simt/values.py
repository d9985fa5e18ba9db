"""A warp's values: a scalar if its lanes agree, and else a vector. A mask is an `i32`."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import SSAValue

from pypto_mlir.dialects.warps import WARP_SIZE, warp_of
from pypto_mlir.lowering.emit.builder import IRBuilder, Val, size_of
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.numerics.bitmasks import each_set_bit, lowest_lane

ALL_LANES = -1


class _Lazy(Val):
    """A vector that each use makes anew from the scalar `base`, so that rare uses cost nothing."""

    __slots__ = ("base",)

    def __init__(self, base: Val) -> None:
        super().__init__(base.builder, warp_of(base.type), known=0)
        self.known, self.base = None, base


class Splat(_Lazy):
    """A uniform value as a vector."""

    __slots__ = ()

    @property
    def ssa(self) -> SSAValue:
        return self.base.splat(WARP_SIZE).ssa


class Ramp(_Lazy):
    """The integers `base + stride * lane`."""

    __slots__ = ("stride",)

    def __init__(self, base: Val, stride: Val) -> None:
        super().__init__(base)
        self.stride = stride

    @property
    def ssa(self) -> SSAValue:
        if (stride := self.stride.known) is None:
            steps = lane_numbers(self.builder, self.width) * self.stride
        else:
            steps = self.builder.table([stride * lane for lane in range(WARP_SIZE)], self.width)
        return (steps + self.base).ssa


def lane_numbers(cx: IRBuilder, width: int = 32) -> Val:
    return cx.table(range(WARP_SIZE), width)


def as_vector(value: Val) -> Val:
    return value if value.lanes else Splat(value)


def unsplat(value: Val) -> Val:
    """The scalar of a value that is known to be uniform, and any other as it is."""
    return value.base if isinstance(value, Splat) else value


def ballot(truths: Val) -> Val:
    """The mask of the lanes, active or not, for which a condition holds."""
    truths = unsplat(truths)
    return truths.bitcast(i32) if truths.lanes else -truths.resize(32)


def in_mask(mask: Val) -> Val:
    return mask.bitcast(warp_of(i1))


def lanes_below(count: Val) -> Val:
    """The mask of the first `count` lanes, for an `i64` that is not negative."""
    return ((count.like(1) << count.smin(WARP_SIZE)) - 1).resize(32)


def first_lane(mask: Val) -> Val:
    """The lowest lane of a mask, as an `i64`. Of none it is the last lane."""
    return lowest_lane((mask | 1 << (WARP_SIZE - 1)).resize(64))


def each_lane(
    cx: FunctionContext,
    mask: Val,
    body: Callable[..., Sequence[Val] | None],
    initial: Sequence[Val] = (),
) -> Sequence[Val]:
    """Emits a loop over the `i64` numbers of a mask's lanes, lowest first."""
    return each_set_bit(cx, mask.resize(64), body, initial)


class LaneArray:
    """A warp's value on the stack, so that a lane can be chosen at run time."""

    def __init__(self, value: Val) -> None:
        self._is_boolean = value.element == i1
        value = as_vector(value.resize(8) if self._is_boolean else value)
        self._element, self._size = value.element, size_of(value.element)
        self._pointer = value.builder.stack(WARP_SIZE * self._size)
        self._pointer.store(value)

    def _restored(self, value: Val) -> Val:
        return value.ne(0) if self._is_boolean else value

    def __getitem__(self, lane: Val) -> Val:
        return self._restored(self._pointer.at(lane * self._size).load(self._element))

    def __setitem__(self, lane: Val, value: Val) -> None:
        self._pointer.at(lane * self._size).store(value.resize(8) if self._is_boolean else value)

    def vector(self) -> Val:
        return self._restored(self._pointer.load(warp_of(self._element)))


def lane_of(value: Val, lane: Val) -> Val:
    """One lane of a warp's value, by an `i64` below 32."""
    if isinstance(value, Ramp):
        return value.base + value.stride * lane.resize(value.width)
    return LaneArray(value)[lane] if unsplat(value).lanes else unsplat(value)
