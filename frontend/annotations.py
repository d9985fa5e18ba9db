"""The annotations of a kernel's parameters: `pl.Tensor`, `pl.Ptr` and their options."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import TensorLayout
from pypto_mlir.errors import InvalidArgument, InvalidShape, InvalidType
from pypto_mlir.frontend.values import describe, from_host


class Extent(Enum):
    DYNAMIC = auto()
    """Any extent, known at run time."""
    STATIC = auto()
    """Any extent; each one gets a compiled variant, in which it is a constant."""


class Direction(Enum):
    """Marks a tensor for the device's profiler. It restricts nothing."""

    Input = auto()
    Output = auto()


class MemRef:
    """A placement hint for the device, without effect here."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass


@dataclass(frozen=True, init=False)
class Tensor:
    """`pl.Tensor[shape, dtype]`, optionally with a layout and a direction.

    An extent is a positive integer, `pl.DYNAMIC` or `pl.STATIC`; a final `...` stands for any
    number of STATIC axes.
    """

    shape: Any
    dtype: Any
    options: tuple[Any, ...]

    def __init__(self, shape: Any = None, dtype: Any = None, *options: Any, **named: Any) -> None:
        # Nothing is checked here: an invalid kernel must not fail until it is launched.
        vars(self).update(shape=from_host(shape), dtype=dtype, options=(*options, *named.values()))

    def __class_getitem__(cls, items: Any) -> "Tensor":
        return cls(*items) if isinstance(items, tuple) else cls(items)

    @property
    def layout(self) -> TensorLayout:
        return next((o for o in self.options if isinstance(o, TensorLayout)), TensorLayout.ND)

    def check(self) -> None:
        if not isinstance(self.shape, tuple) or not isinstance(self.dtype, DataType):
            raise InvalidType("a tensor is annotated pl.Tensor[[extents], dtype]")
        for axis, extent in enumerate(self.shape):
            is_tail = extent is Ellipsis and axis == len(self.shape) - 1
            if not (is_tail or isinstance(extent, Extent) or (type(extent) is int and extent > 0)):
                raise InvalidShape(
                    "a tensor's extent is a positive integer, pl.DYNAMIC, pl.STATIC or a final "
                    f"'...', not {describe(extent)}"
                )
        for option in self.options:
            if not isinstance(option, TensorLayout | Direction | MemRef | None):
                raise InvalidArgument(
                    f"pl.Tensor takes a layout and a direction, not {describe(option)}"
                )


@dataclass(frozen=True)
class Ptr:
    """`pl.Ptr[dtype]`: the address of a tensor of any dtype and shape, or None."""

    dtype: Any = None

    def __class_getitem__(cls, dtype: Any) -> "Ptr":
        return cls(dtype)

    def check(self) -> None:
        if not isinstance(self.dtype, DataType):
            raise InvalidType("a pointer is annotated pl.Ptr[dtype]")


class Tile:
    """`pl.Tile[[rows, columns], dtype]`: documents a parameter. Its shape is never checked."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        given = (*arguments, *keywords.values())
        self.dtype = next((item for item in given if isinstance(item, DataType)), None)

    def __class_getitem__(cls, items: Any) -> "Tile":
        return cls(*items) if isinstance(items, tuple) else cls(items)
