"""Unaligned access, and the squeeze chain."""

from enum import Enum, auto


class SqueezeMode(Enum):
    STORE_REG = auto()
    NO_STORE_REG = auto()
