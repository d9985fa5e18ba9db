"""Kernels for the cube core from text, in a form that every release builds."""

import re

import numpy as np

import pypto_mlir.language as pl
from support.kernels import kernel, suite

_SPELLINGS = {"T": "pl.Tensor", "I64": "pl.DT_INT64"}


def ring(shape, dtype, space, addrs, ids, layout=None, compact=None):
    kind = pl.TileType(
        shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=compact
    )
    return pl.make_tile_group(type=kind, addrs=addrs, mutex_ids=ids)


def full(shape, dtype, space):
    """A tile at address 0 that keeps its declared pitch."""
    return ring(shape, dtype, space, 0, [31], None, 0)[0]


def portable(parameters, body):
    """A `kernel` that also sees `ring`, `full` and the spaces by name."""
    parameters = re.sub(r"\b(T|I64)\b", lambda name: _SPELLINGS[name[0]], parameters)
    names = {"ring": ring, "full": full, "F8": pl.DT_FP8E4M3FN, "E8": pl.DT_FP8E8M0}
    return kernel(parameters, body, **names, **pl.MemorySpace.__members__)


def in_cube(parameters, *pieces):
    return portable(parameters, suite("with pl.section_cube()", *pieces))


def whole_numbers(*shape, dtype=np.float16):
    """Numbers whose products and sums are exact."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)
