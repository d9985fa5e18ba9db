"""Reading and clearing a core's special registers."""

from enum import Enum, auto


class MaskWidth(Enum):
    B32 = auto()
    B16 = auto()
