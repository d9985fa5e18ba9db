"""`pl.gemm` and `pl.gemm_mx`, which expand to moves out of Mat and products."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MemorySpace, TensorLayout
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import (
    InvalidArgument,
    InvalidFormat,
    InvalidOperation,
    InvalidShape,
    InvalidTile,
    OutOfRange,
)
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.tiles import is_run_time_slot
from pypto_mlir.frontend.pl.views import slice_of
from pypto_mlir.frontend.values import Number, Scalar, Tile, TileGroup
from pypto_mlir.releases import forms

__all__ = ["gemm", "gemm_mx"]

Staging = Tile | TileGroup


class _Role(NamedTuple):
    """A tile that the call gives a valid shape."""

    space: MemorySpace
    axes: str
    """The extent that each axis holds. `g` is `k` in groups of 32."""


_ROLES = {
    "acc": _Role(MemorySpace.Acc, "mn"),
    "l0a": _Role(MemorySpace.Left, "mk"),
    "l0b": _Role(MemorySpace.Right, "kn"),
    "scale_a": _Role(MemorySpace.ScaleLeft, "mg"),
    "scale_b": _Role(MemorySpace.ScaleRight, "gn"),
}
_AXES = ("rows", "columns")
_GROUP_SHIFT = pl.MX_GROUP.bit_length() - 1


def _spec(tile: Staging) -> pl.TileSpec:
    return pl.tile_type_of(tile.ssa).data


def _view(tile: Tile, **changes: Any) -> Tile:
    type_ = pl.TileType(replace(tile.spec, valid_shape=(-1, -1), **changes))
    return Tile(emitter().value(pl.ReinterpretOp, tile.ssa, to=type_))


def _narrow(tile: Tile, *shape: Number) -> None:
    emitter().op(pl.SetValidShapeOp, tile.ssa, scalars.indices(shape, "the extents"))


def _take(staging: Staging, *shape: Number) -> Tile:
    """The tile, or a group's next slot, with this valid shape."""
    if isinstance(staging, TileGroup):
        staging = Tile(emitter().value(pl.NextOp, staging.ssa, to=pl.tile_type_of(staging.ssa)))
    _narrow(staging, *shape)
    return staging


def _stage(staging: Staging, source: Tile, shape: tuple[Number, Number], *corner: Number) -> Tile:
    """Takes a staging tile, and fills that much of it from a Mat tile."""
    tile = target = _take(staging, *shape)
    if tile.spec.compact is None:  # Every release that has the call packs such a tile.
        target = _view(tile, compact=1)
        _narrow(target, *shape)
    if not corner and tile.spec.shape != source.spec.shape:
        corner = (0, 0)
    emitter().op(pl.MoveOp, target.ssa, source.ssa, scalars.indices(corner, "the offsets"))
    return tile


def _multiply(acc: Tile, operands: list[Tile], init: bool, bias: Tile | None = None) -> None:
    values, is_scaled = [tile.ssa for tile in operands], len(operands) > 2
    if init:
        cls = pl.MatmulMxOp if is_scaled else pl.MatmulOp
        emitter().op(cls, acc.ssa, *values, bias and bias.ssa)
    else:
        emitter().op(pl.MatmulMxAccOp if is_scaled else pl.MatmulAccOp, acc.ssa, acc.ssa, *values)


@contextmanager
def _loop(start: int, stop: int, step: int) -> Iterator[Scalar]:
    bounds = scalars.indices((start, stop, step), "the bounds")
    body = emitter().insert(pl.ForOp.over(bounds)).body.block
    with emitter().at(body):
        yield Scalar(body.args[0], DataType.INT64)


@dataclass
class _Call:
    """Checks the arguments that the two calls share."""

    name: str
    tiles: dict[str, Staging]
    """The tiles of `_ROLES` that the call has."""
    given: dict[str, Any]
    """The arguments `m`, `n` and `k`: scalars, or None."""

    def operands(self, l1a: Tile, l1b: Tile, trans_a: bool, trans_b: bool) -> tuple[Tile, Tile]:
        """The Mat tiles, seen as `[M, K]` and `[K, N]`."""
        builder = emitter()
        if builder.in_section and builder.core is not Core.CUBE:
            raise InvalidOperation(f"{self.name} runs on a cube core; put it in pl.section_cube()")
        for role, tile in self.tiles.items():
            self.check_space(role, tile, _ROLES[role].space)
        a, b = self._operand("a", l1a, trans_a), self._operand("b", l1b, trans_b)
        if a.spec.shape[1] != b.spec.shape[0]:
            raise InvalidShape(
                f"{self.name} cannot multiply {list(a.spec.shape)} by {list(b.spec.shape)}: l1a "
                "and l1b disagree on K"
            )
        return a, b

    def _operand(self, side: str, tile: Tile, transposes: bool) -> Tile:
        self.check_space(f"l1{side}", tile, MemorySpace.Mat)
        if not transposes:
            return tile
        if (layout := tile.spec.effective_layout) is not TensorLayout.NZ:
            raise InvalidFormat(
                f"{self.name} with trans_{side} needs l1{side} in layout NZ, not {layout.name}"
            )
        self.check_slot(f"trans_{side}", tile)
        return _view(tile, shape=tile.spec.shape[::-1], layout=TensorLayout.ZN)

    def check_space(self, role: str, tile: Staging, space: MemorySpace) -> None:
        if (found := _spec(tile).target_memory) is not space:
            raise InvalidTile(
                f"{self.name} needs {role} in {space.name}, but it is in {found.name}"
            )

    def check_slot(self, keyword: str, tile: Tile) -> None:
        if is_run_time_slot(tile):
            subject = f"`{self.name}` with `{keyword}` on a slot that is chosen at run time"
            portability.check(forms.GEMM_ON_SLOT, subject)

    def check_bias(self, bias: Tile | None, init: bool) -> None:
        if bias and not init:
            raise InvalidArgument(
                f"{self.name} cannot add a bias with init=False; give it to the first call"
            )

    def extents(self, a: Tile, b: Tile) -> dict[str, Any]:
        """`m`, `n` and `k`, which default to the operands' declared ones."""
        sizes = {"m": a.spec.shape[0], "n": b.spec.shape[1], "k": a.spec.shape[1]}
        for axis, extent in self.given.items():
            if extent is None:
                continue
            scalars.index(extent, f"{axis} of {self.name}")
            if not isinstance(extent, Scalar) and not 1 <= extent <= sizes[axis]:
                raise OutOfRange(
                    f"{self.name} has {axis}={extent}, which is out of range [1, {sizes[axis]}]"
                )
        return sizes | {axis: extent for axis, extent in self.given.items() if extent is not None}

    def check_tiles(self, extents: dict[str, Any], split: str = "", last_step: int = 0) -> None:
        """Checks that each tile can take its valid shape. The axis `split` goes in steps."""
        for role, tile in self.tiles.items():
            for axis, size, lines in zip(_ROLES[role].axes, _spec(tile).shape, _AXES, strict=True):
                extent = last_step if axis == split and role != "acc" else extents[axis]
                keyword = "k" if axis == "g" else axis
                if extent == size:
                    continue
                if axis != split and self.given[keyword] is None:
                    raise InvalidShape(
                        f"{self.name} needs {extent} {lines} in {role}, to match the operands, "
                        f"but it has {size}; declare it so, or give {keyword}="
                    )
                if not isinstance(extent, Scalar) and extent > size:
                    raise InvalidShape(
                        f"{self.name} needs {extent} {lines} in {role}, which exceeds its {size}"
                    )
                self._check_narrowing(role, axis, lines)

    def _check_narrowing(self, role: str, axis: str, lines: str) -> None:
        spec = _spec(self.tiles[role])
        is_scale = spec.effective_layout in pl.SCALE_LAYOUTS
        if spec.compact not in (1, None) and (axis == "g" or not is_scale):
            raise InvalidTile(
                f"{self.name} narrows the {lines} of {role}, which has compact={spec.compact}; "
                "declare it with compact=1"
            )
        if set(spec.valid_shape) != {-1}:
            subject = f"`{self.name}` narrowing a tile whose type fixes an axis of `valid_shape`"
            portability.check(forms.FIXED_VALID_SHAPE, subject)

    def check_step(self, axis: str, extent: int | Scalar, step: int, *roles: str) -> int:
        """Checks `splitk` or `splitn`, and gives the constant extent that it divides."""
        if isinstance(extent, Scalar):
            raise InvalidArgument(f"{self.name} with split{axis} needs a constant {axis}")
        for role in roles:
            side = _ROLES[role].axes.index(axis)
            if (size := _spec(self.tiles[role]).shape[side]) != step:
                raise InvalidShape(
                    f"{self.name} has split{axis}={step}, but {role} has {size} {_AXES[side]}; "
                    "make them equal"
                )
        return extent


@pl_operation()
def gemm(
    acc: Tile,
    l1a: Tile,
    l1b: Tile,
    /,
    *,
    l0a: Staging,
    l0b: Staging,
    m: Number | None = None,
    n: Number | None = None,
    k: Number | None = None,
    init: bool = True,
    splitn: int | None = None,
    splitk: int | None = None,
    trans_a: bool = False,
    trans_b: bool = False,
    bias: Tile | None = None,
) -> None:
    """`acc = l1a @ l1b + bias`, from Mat tiles, through the Left and Right tiles `l0a` and `l0b`.

    It stands for `set_validshape`, `move` and `matmul`, or `matmul_acc` if `init` is false, and
    takes a group's `next()` at each use. `m`, `n` and `k` default to the declared extents; `acc`
    keeps the valid shape `[m, n]`. `splitk` or `splitn` goes along that axis in steps of the
    staging tiles' size. A `trans_` flag reads an NZ tile as its transpose.
    """
    call = _Call("pl.gemm", {"acc": acc, "l0a": l0a, "l0b": l0b}, {"m": m, "n": n, "k": k})
    call.check_bias(bias, init)
    if splitk is not None and splitn is not None:
        raise InvalidArgument("pl.gemm takes splitk or splitn, but not both")
    a, b = call.operands(l1a, l1b, trans_a, trans_b)
    extents = call.extents(a, b)
    if splitk is not None:
        return _split_k(call, acc, a, b, extents, splitk, init, bias)
    if splitn is not None:
        if m is not None or bias:
            raise InvalidArgument(f"pl.gemm with splitn takes no {'bias' if bias else 'm'}")
        return _split_n(call, acc, a, b, extents, splitn, init)
    call.check_tiles(extents)
    rows, columns, depth = (extents[axis] for axis in "mnk")
    _narrow(acc, rows, columns)
    _multiply(acc, [_stage(l0a, a, (rows, depth)), _stage(l0b, b, (depth, columns))], init, bias)


def _split_k(
    call: _Call,
    acc: Tile,
    a: Tile,
    b: Tile,
    extents: dict[str, Any],
    step: int,
    init: bool,
    bias: Tile | None,
) -> None:
    m, n, k = extents["m"], extents["n"], call.check_step("k", extents["k"], step, "l0a", "l0b")
    call.check_tiles(extents, "k", k % step or step)

    def operands(start: Number) -> list[Tile]:
        width = scalars.binary("min", step, scalars.binary("-", k, start))
        left = _stage(call.tiles["l0a"], a, (m, width), 0, start)
        return [left, _stage(call.tiles["l0b"], b, (width, n), start, 0)]

    _narrow(acc, m, n)
    _multiply(acc, operands(0), init, bias)
    if step < k:
        with _loop(step, k, step) as start:
            _multiply(acc, operands(start), init=False)


def _split_n(
    call: _Call, acc: Tile, a: Tile, b: Tile, extents: dict[str, Any], step: int, init: bool
) -> None:
    if step % pl.FRACTAL_ROWS:
        raise InvalidShape(f"pl.gemm has splitn={step}, which is not a multiple of 16")
    m, n, k = extents["m"], call.check_step("n", extents["n"], step, "l0b"), extents["k"]
    if step > n:
        raise OutOfRange(f"pl.gemm has splitn={step}, which exceeds n, {n}")
    padded_m, padded_n = (extent + -extent % pl.FRACTAL_ROWS for extent in (m, n))
    call.check_tiles(extents, "n", padded_n % step or step)
    call.check_slot("splitn", acc)
    _narrow(acc, m, n)
    left = _stage(call.tiles["l0a"], a, (m, k))
    strips = _view(acc, shape=(padded_m, acc.spec.shape[1]))  # A product's pitch is whole blocks.
    with _loop(0, n, step) as start:
        width = scalars.binary("min", step, scalars.binary("-", padded_n, start))
        right = _stage(call.tiles["l0b"], b, (k, width), 0, start)
        part = slice_of(strips, (slice(None), slice(start, None)))
        _multiply(_view(part, shape=(m, step)), [left, right], init)


@pl_operation()
def gemm_mx(
    acc: Tile,
    l1a: Tile,
    l1b: Tile,
    l1a_scale: Tile,
    l1b_scale: Tile,
    /,
    *,
    l0a: Staging,
    l0b: Staging,
    scale_a: Staging,
    scale_b: Staging,
    m: Number | None = None,
    n: Number | None = None,
    k: Number | None = None,
    init: bool = True,
    trans_a: bool = False,
    trans_b: bool = False,
    bias: Tile | None = None,
) -> None:
    """`gemm` with the MX products, whose scales go from Mat through `scale_a` and `scale_b`.

    K and `k` are multiples of 64. The `trans_` flags leave the scale tiles as they are.
    """
    tiles = {"acc": acc, "l0a": l0a, "l0b": l0b, "scale_a": scale_a, "scale_b": scale_b}
    call = _Call("pl.gemm_mx", tiles, {"m": m, "n": n, "k": k})
    call.check_bias(bias, init)
    call.check_space("l1a_scale", l1a_scale, MemorySpace.Mat)
    call.check_space("l1b_scale", l1b_scale, MemorySpace.Mat)
    a, b = call.operands(l1a, l1b, trans_a, trans_b)
    extents = call.extents(a, b)
    for name, extent in (("K", a.spec.shape[1]), ("k", extents["k"])):
        if not isinstance(extent, Scalar) and extent % (2 * pl.MX_GROUP):
            raise InvalidShape(f"pl.gemm_mx needs {name} to be a multiple of 64, not {extent}")
    extents["g"] = scalars.binary(">>", extents["k"], _GROUP_SHIFT)
    call.check_tiles(extents)
    rows, columns, depth, groups = (extents[axis] for axis in "mnkg")
    _narrow(acc, rows, columns)
    left, left_scale = _stage(l0a, a, (rows, depth)), _stage(scale_a, l1a_scale, (rows, groups))
    right = _stage(l0b, b, (depth, columns))
    right_scale = _stage(scale_b, l1b_scale, (groups, columns))
    _multiply(acc, [left, right, left_scale, right_scale], init, bias)
