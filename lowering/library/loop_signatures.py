"""What is known at compile time about the operands of an elementwise loop."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Self

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val

_STRIP_BYTES = 128


class AccessPattern(Enum):
    CONTIGUOUS = auto()
    STRIDED = auto()
    ONE_PER_LINE = auto()
    SCALAR = auto()
    COUNTER = auto()


class OperandKind(NamedTuple):
    """What is known at compile time about one operand of a loop."""

    access: AccessPattern
    dtype: DataType
    width: int
    clipped: bool = False
    saved: bool = False
    written: bool = False

    def __str__(self) -> str:
        flags = [flag for flag in ("clipped", "saved", "written") if getattr(self, flag)]
        element = "bits" if self.width == 1 else str(self.dtype)
        return "_".join([self.access.name.lower(), element, *flags])

    @property
    def is_tile(self) -> bool:
        return self.access not in (AccessPattern.SCALAR, AccessPattern.COUNTER)

    @property
    def has_lines(self) -> bool:
        """Whether the operand is whole lines of whole bytes, which a tensor can hold too."""
        return self.access is AccessPattern.CONTIGUOUS and self.width >= 8 and not self.clipped


class Signature(tuple[OperandKind, ...]):
    """The kinds of a loop's operands, of which the destinations come first, and its strip."""

    strip: int
    """The elements of each trip."""
    in_tensors: bool
    """Whether tiles may be found in tensors. A loop for Vec memory alone is quicker to compile."""

    def __new__(cls, kinds: Sequence[OperandKind], strip: int | None, *, in_tensors: bool) -> Self:
        self = super().__new__(cls, kinds)
        self.in_tensors = in_tensors
        self.strip = strip or _STRIP_BYTES // max(kind.dtype.size for kind in kinds)
        return self

    def __str__(self) -> str:
        return ".".join(map(str, (*self, self.strip, "tensors" if self.in_tensors else "vec")))

    @property
    def steps_back(self) -> bool:
        """Whether a line's last strip ends where the line does, unless the line is shorter."""
        others = (AccessPattern.ONE_PER_LINE, AccessPattern.SCALAR, AccessPattern.COUNTER)
        return self.in_tensors and all(
            kind.has_lines or (kind.access in others and not (kind.clipped or kind.written))
            for kind in self
        )

    def overrun(self, length: Val) -> Val:
        """The most elements that the loop reads after a source's lines."""
        return (self.strip - length).smax(0) if self.steps_back else length.like(self.strip)


def units(count: Val, width: int) -> Val:
    """The elements, or for packed ones the bytes, that `count` elements take."""
    return count if width >= 8 else (count * width + 7) >> 3
