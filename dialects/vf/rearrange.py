"""Moving lanes about, in registers and in masks."""

from enum import Enum, auto


class PackPart(Enum):
    LOWER = auto()
    UPPER = auto()


class IndexOrder(Enum):
    INCREASE_ORDER = auto()
    DECREASE_ORDER = auto()
