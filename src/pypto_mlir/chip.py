"""The cores of the simulated chip, which the `npu` device tells of without loading the compiler."""

CUBE_CORES = 32
VECTOR_CORES = 64
