"""A core's special registers, as the kernel's body sees them."""

from enum import Enum, auto


class SaturationFlagMode(Enum):
    FLOAT = auto()
    FLOAT8 = auto()
    INT = auto()
    CAST = auto()
