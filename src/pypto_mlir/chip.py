"""The cores of the simulated chip, which the `npu` device tells of without loading the compiler."""

from typing import NamedTuple

CUBE_CORES = 32
VECTOR_CORES = 64
DEFAULT_CHIP, *_ = CHIP_NAMES = ("950PR", "950PR-small", "950DT")
"""The parts that the profiler can estimate for."""


class Cores(NamedTuple):
    """A number of cores of each kind."""

    cube: int
    vector: int


ALL_CORES = Cores(CUBE_CORES, VECTOR_CORES)
