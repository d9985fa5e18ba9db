"""Copies from one tile to another."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import i64
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, var_operand_def

from pypto_mlir.dialects.dtypes import FLOATS, STORABLE, X64, DataType
from pypto_mlir.dialects.pl.accumulator import (
    DUAL_MODES,
    AccToVecMode,
    AccToVecModeAttr,
    CopyingOp,
)
from pypto_mlir.dialects.pl.memory import check_non_negative
from pypto_mlir.dialects.pl.pipes import PipeType
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import (
    FILTER_LAYOUTS,
    SPACES,
    MemorySpace,
    TensorLayout,
    TileSpec,
    TileType,
)
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import InvalidFormat, InvalidOperation, InvalidShape, InvalidType

_PIPES = {
    MemorySpace.Vec: {MemorySpace.Vec: PipeType.V, MemorySpace.Mat: PipeType.MTE3},
    MemorySpace.Mat: {
        MemorySpace.Left: PipeType.MTE1,
        MemorySpace.Right: PipeType.MTE1,
        MemorySpace.ScaleLeft: PipeType.MTE1,
        MemorySpace.ScaleRight: PipeType.MTE1,
        MemorySpace.Bias: PipeType.MTE1,
        MemorySpace.Scaling: PipeType.FIX,
    },
    MemorySpace.Acc: {MemorySpace.Vec: PipeType.FIX, MemorySpace.Mat: PipeType.FIX},
}
"""The pipe of each path that a copy can take, by its source's space and its destination's."""
ROW_SPACES = (MemorySpace.Bias, MemorySpace.Scaling)
"""The spaces in which a tile is one flat row."""


class TileCopyOp(CopyingOp, ABC):
    """Copies elements by their logical position, so that a change of layout repacks them.

    The paths are Vec to Vec and Mat, on a vector core; and on the cube core, Acc to Vec and Mat,
    and Mat to Left, Right, ScaleLeft, ScaleRight, Bias and Scaling. A copy to the memory of another
    core of the block only warns in a kernel that is not mixed.

    From Vec to Mat, an NZ source copies whole runs of 32 bytes and takes a ZN destination for the
    NZ tile of the swapped shape, which transposes. An ND source takes any destination for ND.

    The filters of a convolution go to Right as the ZN matrix that `pl.load_conv` describes.

    Only a source in Mat is clipped to its declared shape, and leaving on-chip memory faults. Where
    the tiles overlap, the source is read before anything is written.
    """

    FOLLOWS_DEFERRED_COPIES: ClassVar = True
    DTYPES: ClassVar = STORABLE
    CONV_OPERAND: ClassVar = "src"

    dst = operand_def(TileType)
    src = operand_def(TileType)
    offset = var_operand_def(i64)

    @property
    def specs(self) -> tuple[TileSpec, TileSpec]:
        """The types of `dst` and `src`, with two axes."""
        return tile_type_of(self.dst).data, tile_type_of(self.src).data.matrix

    @property
    def path(self) -> tuple[MemorySpace, MemorySpace]:
        """The spaces of `src` and `dst`."""
        return tile_type_of(self.src).space, tile_type_of(self.dst).space

    @property
    def runs_on(self) -> PipeType:
        source, target = self.path
        return _PIPES[source][target]

    @property
    def inserts(self) -> bool:
        """Whether `offset` is a position in `dst`, rather than in `src`."""
        return True

    @property
    def transposes(self) -> bool:
        layouts = [spec.effective_layout for spec in self.specs]
        is_to_mat = self.path == (MemorySpace.Vec, MemorySpace.Mat)
        return is_to_mat and layouts == [TensorLayout.ZN, TensorLayout.NZ]

    @property
    def packs(self) -> bool:
        """Whether it turns ND into NZ within Vec."""
        layouts = [spec.effective_layout for spec in self.specs]
        is_in_vec = self.path == (MemorySpace.Vec, MemorySpace.Vec)
        return is_in_vec and layouts == [TensorLayout.NZ, TensorLayout.ND]

    @property
    def vec_mode(self) -> AccToVecMode | None:
        return None

    def misplacement(self, core: Core) -> str | None:
        source, target = self.path
        if target not in _PIPES.get(source, ()):
            return None
        return self.only_on(Core.VECTOR if source is MemorySpace.Vec else Core.CUBE, core)

    def verify_(self) -> None:
        (dst, src), (source, target) = self.specs, self.path
        self._check_conv_source(tile_type_of(self.src).data)
        if target not in _PIPES.get(source, ()):
            paths = "; ".join(
                f"{start.name} to {', '.join(end.name for end in ends)}"
                for start, ends in _PIPES.items()
            )
            self.reject(
                f"has no path from {source.name} to {target.name}; the paths are {paths}",
                InvalidOperation,
            )
        self.check_dtype(src.dtype)
        if len(self.offset) != 2 and (self.offset or isinstance(self, InsertOp)):
            self.reject(f"takes [row, column], not {len(self.offset)} values", InvalidShape)
        check_non_negative(self, self.offset)
        if self.vec_mode and self.path != (MemorySpace.Acc, MemorySpace.Vec):
            self.reject(
                f"takes a mode only from an Acc tile to Vec, not {source.name} to {target.name}"
            )
        if source is MemorySpace.Acc:
            self._check_from_acc(dst, src)
            return
        self.check_no_conversion()
        if target in ROW_SPACES:
            self._check_row(dst, src)
        elif dst.dtype is not src.dtype:
            self.reject(
                f"has a dtype mismatch: dst holds {dst.dtype.keyword} and src {src.dtype.keyword}; "
                "convert with pl.cast, or view the bits with pl.reinterpret",
                InvalidType,
            )
        if source is MemorySpace.Mat:
            self._check_from_mat(dst, src)

    def _check_conv_source(self, src: TileSpec) -> None:
        target = self.path[1]
        if src.is_conv and (src.layout not in FILTER_LAYOUTS or target is not MemorySpace.Right):
            self.reject(
                f"cannot copy a tile of layout {src.effective_layout.name} to {target.name}; "
                "filters go to Right, and an image goes to Left by pl.img2col",
                InvalidFormat,
            )

    def _check_layout(self, role: str, spec: TileSpec, *layouts: TensorLayout) -> None:
        if spec.effective_layout not in layouts:
            self.reject(
                f"from {self.path[0].name} to {self.path[1].name} needs its {role} in layout "
                f"{' or '.join(layout.name for layout in layouts)}, not "
                f"{spec.effective_layout.name}",
                InvalidFormat,
            )

    def _check_from_acc(self, dst: TileSpec, src: TileSpec) -> None:
        self.check_conversion(src.dtype, dst.dtype, is_store=False)
        if dst.target_memory is MemorySpace.Mat:
            self._check_layout("dst", dst, TensorLayout.NZ)
        elif self.vec_mode not in DUAL_MODES:
            self._check_layout("dst", dst, TensorLayout.ND, TensorLayout.DN, TensorLayout.NZ)
        else:
            self._check_layout("dst", dst, TensorLayout.ND, TensorLayout.NZ)
            if self.scales_columns:
                self.reject("cannot take a scale tile in a dual mode; use a single mode")

    def _check_from_mat(self, dst: TileSpec, src: TileSpec) -> None:
        space = dst.target_memory
        if self.inserts:
            call = "" if isinstance(self, MoveOp) else "use pl.move, and "
            self.reject(
                f"cannot insert {list(src.shape)} into a {space.name} tile of {list(dst.shape)}; "
                f"{call}declare the Mat tile no smaller than that",
                InvalidShape,
            )
        self._check_layout("dst", dst, SPACES[space].default_layout)
        if space in (MemorySpace.ScaleLeft, MemorySpace.ScaleRight):
            self.check_dtype(src.dtype, (DataType.FP8E8M0,))
            self._check_layout("src", src, dst.effective_layout)

    def _check_row(self, dst: TileSpec, src: TileSpec) -> None:
        space = dst.target_memory
        if src.shape[0] != 1:
            self.reject(
                f"to {space.name} needs a source of one row, not {src.shape[0]}", InvalidShape
            )
        if space is MemorySpace.Scaling:
            self.check_dtype(dst.dtype, X64)
        else:
            self.check_dtype(src.dtype, (DataType.INT32, *FLOATS))
            self.check_dtype(dst.dtype, (DataType.FP32,) if src.dtype in FLOATS else (src.dtype,))
        if (size := dst.shape[1] * dst.dtype.size) % (unit := SPACES[space].alignment):
            self.reject(
                f"to {space.name} needs a row that is a multiple of {unit} bytes, not {size}",
                InvalidShape,
            )


@irdl_op_definition
class MoveOp(TileCopyOp):
    """Copies one tile to another.

    It is a `pl.insert` if `dst` is declared larger than `src`. Otherwise, with an offset, it fills
    the valid shape of `dst` from there in `src`, and with none it covers the valid shape of `src`.
    Three paths differ:

    - Within Vec, a move with no offset covers what both valid shapes do. From ND to NZ it writes at
      the packed pitch, even if `compact` is 0.
    - Out of Mat it fills the declared shape of `dst` or, if that is compact, its valid shape in
      whole blocks. With `as_written`, Left and Right get strips of the valid length, but all of
      them unless `src` is a slice. Bias widens floats to FP32, and Scaling takes raw bytes.
    - From Acc to Vec, `mode` names the vector core that gets the data, by default the first, or
      splits the rows or columns between the two. A move with a mode is never an insert.

    ```mlir
    pl.move %nz, %nd[]
    pl.move %part, %whole[%row, %column]
    pl.move %half, %acc[] mode(dualmodesplitm) phase(final)
    pl.move %whole, %acc[] scale(%factor) mode(singlemodevec1) relu
    ```
    """

    name = "pl.move"

    mode = opt_prop_def(AccToVecModeAttr)

    @property
    def vec_mode(self) -> AccToVecMode | None:
        return self.mode.data if self.mode else None

    @property
    def inserts(self) -> bool:
        (dst, src), (source, target) = (spec.shape for spec in self.specs), self.path
        if self.mode or target in ROW_SPACES or (source is target and not self.offset):
            return False
        if self.transposes:
            return dst[1] >= src[0] and dst[0] >= src[1]
        return dst != src and dst[0] >= src[0] and dst[1] >= src[1]


@irdl_op_definition
class InsertOp(TileCopyOp):
    """Copies the valid shape of `src` to `[row, column]` of `dst`.

    The source is in Vec or Acc. Within Vec, both tiles are ND or both NZ. Passing the declared
    shape of a tile in Mat warns.

    ```mlir
    pl.insert %whole, %part[%row, %column]
    ```
    """

    name = "pl.insert"

    def verify_(self) -> None:
        super().verify_()
        dst, src = (spec.effective_layout for spec in self.specs)
        is_plain = dst is src and src in (TensorLayout.ND, TensorLayout.NZ)
        if self.path == (MemorySpace.Vec, MemorySpace.Vec) and not is_plain:
            self.reject(
                f"from {src.name} into {dst.name} needs two ND or two NZ tiles; change the layout "
                "with pl.move",
                InvalidFormat,
            )
