"""Tensors in global memory, tiles in on-chip memory, and mutable cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, IntAttr
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pypto_mlir.dialects.attributes import keyword_of, parse_keyword
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.dtypes import FLOATS, X8, X16, X32, X64, DataType, listing
from pypto_mlir.dialects.limits import MAX_GROUP_DEPTH, MAX_RANK
from pypto_mlir.errors import InvalidFormat, InvalidShape, InvalidTile, InvalidType, OutOfRange

KIB = 1024
BLOCK_BYTES = 32
"""The unit that vector memory is addressed and aligned in."""
FRACTAL_ROWS = 16
"""The rows of a block in the NZ layout."""
USABLE_VEC_BYTES = 248 * KIB

Extents = tuple[int | None, ...]
"""One extent per axis; None where only the run can tell."""


class MemorySpace(Enum):
    DDR = auto()
    Vec = auto()
    Mat = auto()
    Left = auto()
    Right = auto()
    Acc = auto()
    Bias = auto()
    Scaling = auto()
    ScaleLeft = auto()
    ScaleRight = auto()


class TensorLayout(Enum):
    ND = auto()
    DN = auto()
    NZ = auto()
    ZN = auto()
    NN = auto()
    ZZ = auto()
    NC1HWC0 = auto()
    """A Mat tile of images, `[N, C1, H, W, C0]`. Channel `c` is at `c // C0`, `c % C0`."""
    NDC1HWC0 = auto()
    """A Mat tile of volumes, `[N, D, C1, H, W, C0]`."""
    FRACTAL_Z = auto()
    """A Mat tile of `N` filters, `[C1*Kh*Kw, N/16, 16, C0]` or `[C1, Kh, Kw, N, C0]`."""
    FRACTAL_Z_3D = auto()
    """A Mat tile of `N` filters of a 3-D convolution, `[C1*Kh*Kw, N/16, 16, C0]`."""
    NCHW = auto()
    """A dense tensor of images or of their filters."""
    NCDHW = auto()
    """A dense tensor of volumes or of their filters."""


SCALE_LAYOUTS = (TensorLayout.ZZ, TensorLayout.NN)
PLANAR_LAYOUTS = {TensorLayout.NCHW: 4, TensorLayout.NCDHW: 5}
"""The layouts of a convolution's tensors, with their ranks."""
FILTER_LAYOUTS = (TensorLayout.FRACTAL_Z, TensorLayout.FRACTAL_Z_3D)
_FOLDED_FILTERS = "[C1*Kh*Kw, N/16, 16, C0]"
CONV_LAYOUTS = {
    TensorLayout.NC1HWC0: {5: "[N, C1, H, W, C0]"},
    TensorLayout.NDC1HWC0: {6: "[N, D, C1, H, W, C0]"},
    TensorLayout.FRACTAL_Z: {4: _FOLDED_FILTERS, 5: "[C1, Kh, Kw, N, C0]"},
    TensorLayout.FRACTAL_Z_3D: {4: _FOLDED_FILTERS},
}
"""The layouts of a convolution's tiles, with the axes of each rank that they may have."""
CONV_DTYPES = (*X8, *X16, *X32, DataType.FP8E4M3FN, DataType.FP8E5M2, *FLOATS)


class TilePad(Enum):
    null = 0
    zero = 1
    max = 2
    min = 3


class SpaceFacts(NamedTuple):
    """The size of an on-chip space, and the alignment and usual layout of its tiles."""

    capacity: int
    alignment: int
    default_layout: TensorLayout


SPACES = {
    MemorySpace.Vec: SpaceFacts(256 * KIB, 32, TensorLayout.ND),
    MemorySpace.Mat: SpaceFacts(512 * KIB, 32, TensorLayout.NZ),
    MemorySpace.Left: SpaceFacts(64 * KIB, 512, TensorLayout.NZ),
    MemorySpace.Right: SpaceFacts(64 * KIB, 512, TensorLayout.ZN),
    MemorySpace.Acc: SpaceFacts(256 * KIB, 64, TensorLayout.NZ),
    MemorySpace.Bias: SpaceFacts(4 * KIB, 64, TensorLayout.ND),
    MemorySpace.Scaling: SpaceFacts(4 * KIB, 128, TensorLayout.ND),
    MemorySpace.ScaleLeft: SpaceFacts(4 * KIB, 32, TensorLayout.ZZ),
    MemorySpace.ScaleRight: SpaceFacts(4 * KIB, 32, TensorLayout.NN),
}


def parse_shaped(parser: AttrParser) -> tuple[Extents, DataType]:
    extents: list[int | None] = []
    while (dimension := _parse_optional_dimension(parser)) is not None:
        extents.append(None if dimension == DYNAMIC_INDEX else dimension)
        parser.parse_shape_delimiter()
    return tuple(extents), parse_keyword(parser, DataType)


def _parse_optional_dimension(parser: AttrParser) -> int | None:
    next_character = parser.lexer.input.content[parser.pos : parser.pos + 1]
    if next_character == "?" or next_character.isdigit():
        return parser.parse_shape_dimension()
    return None


def shaped_text(extents: Extents, dtype: DataType) -> str:
    return "x".join(
        [*("?" if extent is None else str(extent) for extent in extents), dtype.keyword]
    )


def parse_counted(parser: AttrParser) -> list[Attribute]:
    """Parses `<count, type>`."""
    with parser.in_angle_brackets():
        count = parser.parse_integer()
        parser.parse_punctuation(",")
        return [IntAttr(count), parser.parse_type()]


def strip_width(dtype: DataType) -> int:
    """C0: the elements in a row of an NZ strip."""
    return 8 * BLOCK_BYTES // dtype.width


@irdl_attr_definition
class PtrType(Data[DataType], TypeAttribute):
    """An address in global memory: `!pl.ptr<f16>`. It reaches only the argument it comes from."""

    name = "pl.ptr"

    @property
    def dtype(self) -> DataType:
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> DataType:
        with parser.in_angle_brackets():
            return parse_keyword(parser, DataType)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.dtype.keyword}>")


class TensorSpec(NamedTuple):
    """The shape, dtype and layout of a tensor type."""

    shape: Extents
    dtype: DataType
    layout: TensorLayout = TensorLayout.ND
    counts_bytes: bool = False
    """The older reading of 4-bit tensors: extents, offsets and strides count pairs."""


@irdl_attr_definition
class TensorType(Data[TensorSpec], TypeAttribute):
    """An array in global memory: `!pl.tensor<?x64xf16>`. `?` is a run-time extent.

    A layout such as `nz` may follow the dtype. So may `bytes`, which says that the last axis of a
    4-bit tensor counts bytes, in its extent and in offsets.
    """

    name = "pl.tensor"

    @property
    def shape(self) -> Extents:
        return self.data.shape

    @property
    def dtype(self) -> DataType:
        return self.data.dtype

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TensorSpec:
        with parser.in_angle_brackets():
            shape, dtype = parse_shaped(parser)
            spec = TensorSpec(shape, dtype)
            while parser.parse_optional_punctuation(","):
                if parser.parse_optional_keyword("bytes"):
                    return spec._replace(counts_bytes=True)
                spec = spec._replace(layout=parse_keyword(parser, TensorLayout))
            return spec

    def print_parameter(self, printer: Printer) -> None:
        layout = self.data.layout
        suffix = "" if layout is TensorLayout.ND else f", {keyword_of(layout)}"
        suffix += ", bytes" if self.data.counts_bytes else ""
        printer.print_string(f"<{shaped_text(self.shape, self.dtype)}{suffix}>")

    def verify(self) -> None:
        if self.data.counts_bytes and self.dtype.width >= 8:
            raise Violation("only a tensor of 4-bit elements can count bytes", InvalidType)
        if (layout := self.data.layout) in CONV_LAYOUTS:
            raise Violation(
                f"{layout.name} is a layout of tiles; a convolution's tensors are NCHW or NCDHW",
                InvalidFormat,
            )
        if len(self.shape) != (rank := PLANAR_LAYOUTS.get(layout, len(self.shape))):
            raise Violation(
                f"an {layout.name} tensor has rank {rank}, not {len(self.shape)}", InvalidShape
            )
        if len(self.shape) > MAX_RANK:
            raise Violation(f"a tensor has at most {MAX_RANK} axes", InvalidShape)
        for extent in self.shape:
            if extent is not None and not 0 < extent < (1 << 63):
                raise Violation(f"a tensor's extent must be positive, not {extent}", InvalidShape)


@dataclass(frozen=True)
class TileSpec:
    """All that is fixed about a tile but its address. `pl.TileType(...)` makes one."""

    shape: tuple[int, ...]
    dtype: DataType
    target_memory: MemorySpace = MemorySpace.Vec
    valid_shape: tuple[int, ...] = (-1, -1)
    layout: TensorLayout | None = None
    fractal: int | None = None
    pad: TilePad = TilePad.null
    compact: int | None = 0
    """None is `as_written` in the IR, and left out in a `pl.TileType(...)`."""
    declared_compact: int | None = field(default=None, compare=False, repr=False)
    """What the author wrote, for the frontend's views of a tile to inherit. It is not in the IR."""

    @property
    def footprint(self) -> int:
        """The bytes that the tile reserves in its space. A 4-bit element reserves a whole byte."""
        return math.prod(self.shape) * self.dtype.size

    @property
    def is_conv(self) -> bool:
        """Whether it holds a convolution's image or filters, and so has more than two axes."""
        return self.layout in CONV_LAYOUTS

    def matrix_shape(self, extents: Sequence[Any]) -> tuple[Any, ...]:
        """The rows and columns of the `matrix` that data of these extents is packed to."""
        if not self.is_conv:
            return tuple(extents)
        if self.layout not in FILTER_LAYOUTS:
            return math.prod(extents[:-1]), self.strip
        if len(extents) == 4:
            return extents[0] * self.strip, extents[1] * FRACTAL_ROWS
        return math.prod(extents[:3]) * self.strip, (extents[3] + FRACTAL_ROWS - 1) & -FRACTAL_ROWS

    @property
    def matrix(self) -> "TileSpec":
        """The same bytes with two axes: filters are ZN, and an image has a row for each run."""
        if not self.is_conv:
            return self
        layout = TensorLayout.ZN if self.layout in FILTER_LAYOUTS else TensorLayout.ND
        return replace(self, shape=self.matrix_shape(self.shape), layout=layout)

    @property
    def initial_valid_shape(self) -> tuple[int, ...]:
        if self.is_conv:
            return self.shape
        pairs = zip(self.valid_shape, self.shape, strict=True)
        return tuple(declared if valid == -1 else valid for valid, declared in pairs)

    @property
    def effective_layout(self) -> TensorLayout:
        if self.layout:
            return self.layout
        if self.target_memory is MemorySpace.Vec and self.shape[1] == 1:
            return TensorLayout.DN
        return SPACES[self.target_memory].default_layout

    @property
    def can_be_packed(self) -> bool:
        """Whether `compact` has any effect."""
        is_linear = self.effective_layout in (TensorLayout.ND, TensorLayout.DN)
        return not is_linear and self.target_memory is not MemorySpace.Mat

    @property
    def recalls_pitch(self) -> bool:
        """Whether its pitch is the one that its bytes were last written at."""
        is_remembered = self.target_memory in (MemorySpace.Acc, MemorySpace.Vec)
        return self.compact is None and self.can_be_packed and is_remembered

    @property
    def pitch_axis(self) -> int:
        """The axis whose extent is the pitch: the distance from one line or strip to the next."""
        return int(self.effective_layout in (TensorLayout.ND, TensorLayout.ZN, TensorLayout.ZZ))

    @property
    def strip(self) -> int:
        """C0: the width of an NZ strip, or the height of a ZN one."""
        return 16 if self.target_memory is MemorySpace.Acc else strip_width(self.dtype)

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of a block of an NZ, ZN, ZZ or NN tile."""
        layout = self.effective_layout
        run = 2 if layout in SCALE_LAYOUTS else self.strip
        is_upright = layout in (TensorLayout.NZ, TensorLayout.ZZ)
        return (FRACTAL_ROWS, run) if is_upright else (run, FRACTAL_ROWS)

    @property
    def strides(self) -> tuple[int, int]:
        """The elements between neighbouring rows and columns of an ND or DN tile."""
        rows, columns = self.shape
        return (1, rows) if self.effective_layout is TensorLayout.DN else (columns, 1)

    @property
    def grain(self) -> tuple[int, int]:
        """The rows and columns by which the layout can be shifted and stay the same."""
        return (1, 1) if self.effective_layout in (TensorLayout.ND, TensorLayout.DN) else self.block

    def position(self, row: Any, column: Any) -> Any:
        """The elements before one of an ND, DN, NZ or ZN tile, at the declared pitch.

        The indices are any integers with Python's operators.
        """
        pitch, strip = self.shape[0], self.strip
        if self.effective_layout is TensorLayout.ZN:
            row, column, pitch = column, row, self.shape[1]
        elif self.effective_layout is not TensorLayout.NZ:
            return row * self.strides[0] + column * self.strides[1]
        return (column & -strip) * pitch + row * strip + (column & (strip - 1))


_TILE_OPTIONS = ("valid_shape", "layout", "fractal", "pad", "compact")
_AS_WRITTEN = "as_written"


def _parse_tile_option(parser: AttrParser, option: str) -> Any:
    if option == "valid_shape":
        return tuple(
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        )
    if enum := {"layout": TensorLayout, "pad": TilePad}.get(option):
        return parse_keyword(parser, enum)
    if option == "compact" and parser.parse_optional_keyword(_AS_WRITTEN):
        return None
    return parser.parse_integer()


@irdl_attr_definition
class TileType(Data[TileSpec], TypeAttribute):
    """A typed view of on-chip bytes: `!pl.tile<64x64xf16, vec>`.

    A value of this type is a reference: an address, mutex ids and a mutable valid shape. The
    options `valid_shape = [r, c]`, `layout`, `fractal`, `pad` and `compact` may follow the space.

    `compact` sets the pitch at which transfers address the strips of a fractal tile outside Mat:
    0 is the declared extent, 1 the valid one rounded up to 16, and 2, in Vec, one more than that.
    `as_written` is 1 in Left, Right and the scale spaces. In Acc it is the pitch of the last
    product that wrote the tile's address, and in Vec that of the move from ND that filled the tile;
    without one, it is 0.

    A tile has two axes, unless it holds the image or the filters of a convolution:
    `!pl.tile<1x2x8x8x16xf16, mat, layout = nc1hwc0, compact = 1>`. Such a tile is dense, row-major
    and packed to its valid extents, and only the ops that say so take it.
    """

    name = "pl.tile"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> DataType:
        return self.data.dtype

    @property
    def space(self) -> MemorySpace:
        return self.data.target_memory

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TileSpec:
        with parser.in_angle_brackets():
            shape, dtype = parse_shaped(parser)
            parser.parse_punctuation(",", " and a memory space")
            space = parse_keyword(parser, MemorySpace)
            options: dict[str, Any] = {}
            while parser.parse_optional_punctuation(","):
                option = next(filter(parser.parse_optional_keyword, _TILE_OPTIONS), None)
                if option is None:
                    parser.raise_error(f"expected one of {', '.join(_TILE_OPTIONS)}")
                parser.parse_punctuation("=")
                options[option] = _parse_tile_option(parser, option)
            return TileSpec(tuple(extent or 0 for extent in shape), dtype, space, **options)

    def print_parameter(self, printer: Printer) -> None:
        parts = [shaped_text(self.shape, self.dtype), keyword_of(self.space)]
        for option in _TILE_OPTIONS:
            value = getattr(self.data, option)
            if value != getattr(TileSpec, option):
                text = list(value) if isinstance(value, tuple) else value
                text = _AS_WRITTEN if value is None else text
                parts.append(f"{option} = {keyword_of(value) if isinstance(value, Enum) else text}")
        printer.print_string(f"<{', '.join(parts)}>")

    def verify(self) -> None:
        spec = self.data
        if spec.layout in PLANAR_LAYOUTS:
            raise Violation(
                f"{spec.layout.name} is a layout of tensors; a convolution's tiles are "
                f"{', '.join(layout.name for layout in CONV_LAYOUTS)}",
                InvalidFormat,
            )
        if spec.is_conv:
            return self._verify_conv()
        if len(spec.shape) != 2 or min(spec.shape) <= 0:
            raise Violation(
                f"a tile's shape is two positive constants, not {list(spec.shape)}", InvalidShape
            )
        if self.space is MemorySpace.DDR:
            raise Violation(
                "a tile cannot live in DDR; use a tensor or an on-chip space", InvalidTile
            )
        if self.dtype in (DataType.FP64, DataType.FP8):
            raise Violation(f"a tile cannot hold {self.dtype.keyword}", InvalidType)
        if len(spec.valid_shape) != 2 or not all(
            valid == -1 or 1 <= valid <= declared
            for valid, declared in zip(spec.valid_shape, spec.shape, strict=True)
        ):
            raise Violation(
                f"valid shape {list(spec.valid_shape)} does not fit shape {list(spec.shape)}; "
                "each entry is -1 or from 1 to the declared extent",
                InvalidShape,
            )
        if spec.compact not in (0, 1, 2, None):
            raise Violation(f"compact is 0, 1 or 2, not {spec.compact}")
        self._verify_capacity()
        if self.space is MemorySpace.Vec:
            self._verify_vec_layout()
        else:
            self._verify_cube_layout()

    def _verify_capacity(self) -> None:
        if (size := self.data.footprint) > (capacity := SPACES[self.space].capacity):
            raise Violation(
                f"a tile of {size} bytes exceeds the capacity of {self.space.name}, "
                f"{capacity} bytes",
                OutOfRange,
            )

    def _verify_conv(self) -> None:
        spec, shape, layout = self.data, self.shape, self.data.effective_layout
        tile, forms = f"a tile of layout {layout.name}", CONV_LAYOUTS[layout]
        if self.space is not MemorySpace.Mat:
            raise Violation(f"{tile} lives in Mat, not in {self.space.name}", InvalidTile)
        if self.dtype not in CONV_DTYPES:
            raise Violation(
                f"{tile} cannot hold {self.dtype.keyword}; use one of {listing(CONV_DTYPES)}",
                InvalidType,
            )
        fits = len(shape) in forms and min(shape) > 0 and shape[-1] == spec.strip
        rule = f"C0 = {spec.strip} for {self.dtype.keyword}"
        if layout in FILTER_LAYOUTS:
            fits = fits and (
                shape[2] == FRACTAL_ROWS if len(shape) == 4 else shape[3] % FRACTAL_ROWS == 0
            )
            rule += " and N a multiple of 16"
        if not fits:
            raise Violation(
                f"{tile} has the shape {' or '.join(forms.values())} with {rule}, not "
                f"{list(shape)}",
                InvalidShape,
            )
        if spec.valid_shape != TileSpec.valid_shape:
            raise Violation(
                f"{tile} cannot have the fixed valid_shape {list(spec.valid_shape)}; leave it out, "
                "and call pl.set_validshape",
                InvalidShape,
            )
        for option in ("fractal", "pad"):
            if getattr(spec, option) != getattr(TileSpec, option):
                raise Violation(f"{tile} takes no {option}; leave it out")
        if spec.compact not in (None, 1):
            raise Violation(f"{tile} is always packed, so compact is 1, not {spec.compact}")
        self._verify_capacity()

    def _verify_cube_layout(self) -> None:
        spec, space, layout = self.data, self.space, self.data.effective_layout
        is_scale = self.dtype is DataType.FP8E8M0
        layouts = [SPACES[space].default_layout]
        if space is MemorySpace.Mat:
            layouts += [TensorLayout.ZN, *(SCALE_LAYOUTS if is_scale else ())]
            layouts += [TensorLayout.ND] if self.dtype in X64 else []
        elif space is MemorySpace.Left:
            layouts.append(TensorLayout.ZZ)
        if layout not in layouts:
            raise Violation(
                f"a {space.name} tile of {self.dtype.keyword} has layout "
                f"{' or '.join(known.name for known in layouts)}, not {layout.name}",
                InvalidFormat,
            )
        fractal = 1024 if space is MemorySpace.Acc else 512
        if layout in SCALE_LAYOUTS and space is not MemorySpace.Left:
            fractal = 32
        if spec.fractal not in (None, fractal):
            raise Violation(
                f"a {space.name} tile of layout {layout.name} has fractal {fractal}, not "
                f"{spec.fractal}",
                InvalidFormat,
            )
        if spec.compact == 2 and space is not MemorySpace.Mat:
            raise Violation(f"compact is 0 or 1 in {space.name}; 2 is for Vec tiles")

    def _verify_vec_layout(self) -> None:
        layout = self.data.effective_layout
        if layout in SCALE_LAYOUTS:
            raise Violation(f"a Vec tile is ND, DN, NZ or ZN, not {layout.name}", InvalidFormat)
        if layout in (TensorLayout.ND, TensorLayout.DN):
            line, axis = ("row", 1) if layout is TensorLayout.ND else ("column", 0)
            if (bits := self.shape[axis] * self.dtype.width) % (8 * BLOCK_BYTES):
                raise Violation(
                    f"a {line} of this tile is {bits / 8:g} bytes, which is not 32-byte aligned; "
                    f"make its length a multiple of {8 * BLOCK_BYTES // self.dtype.width}",
                    InvalidShape,
                )


@irdl_attr_definition
class TileGroupType(ParametrizedAttribute, TypeAttribute):
    """A ring of tiles with a cursor: `!pl.tile_group<2, !pl.tile<64x64xf16, vec>>`."""

    name = "pl.tile_group"

    depth: IntAttr
    tile: TileType

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        return parse_counted(parser)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.depth.data}, {self.tile}>")

    def verify(self) -> None:
        if not 1 <= self.depth.data <= MAX_GROUP_DEPTH:
            raise Violation(
                f"a tile group's depth is 1 to {MAX_GROUP_DEPTH}, not {self.depth.data}"
            )


@irdl_attr_definition
class CellType(ParametrizedAttribute, TypeAttribute):
    """A mutable variable: `!pl.cell<i64>`. `pl-promote-cells` turns cells into SSA values."""

    name = "pl.cell"

    content: Attribute
