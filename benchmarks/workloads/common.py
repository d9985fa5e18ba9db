"""What a workload is, and helpers for its kernel and its peers."""

import runpy
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
import torch

import pypto_mlir.language as pl

BLOCKS = 8
LANES = 64
MATRIX = [pl.DYNAMIC, pl.DYNAMIC]


class Job(NamedTuple):
    """A workload at one size."""

    kernel: object
    arguments: tuple
    peers: dict[str, Callable[[], object]]
    """Each does the job and returns its result. A second way has a name like `Numba, prange`."""
    check: Callable[[np.ndarray], None]
    blocks: int | tuple = BLOCKS
    """Or for a whole-kernel launch of threads, its grid and its block."""
    result: int = -1
    """Which argument the kernel writes."""
    reset: Callable[[], None] | None = None
    """Restores the input of a job that works in place. It runs before a check, untimed."""
    accumulates: bool = False
    """The kernel adds to its result, so clearing that is part of its time."""


class Workload(NamedTuple):
    name: str
    make: Callable[[np.random.Generator, float], Job]
    """From a generator and a scale, at which 1 fits the cache."""
    unit: str = "vector"


def workload(name, make, *arguments, unit="vector", **options):
    return Workload(name, partial(make, *arguments, **options), unit)


@cache
def example(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / f"examples/{name}.py"))


def matrix_shape(width, dtype, scale):
    """Half a mebibyte at scale 1."""
    return max(int(scale * 2**19) // (width * np.dtype(dtype).itemsize), 1), width


def output(shape, dtype):
    """With its pages touched, so that they do not count as the kernel's memory."""
    return np.ones(shape, dtype)


def tensors(*arrays):
    return [torch.from_numpy(array) for array in arrays]


def close_to(expected, rtol=0.0, atol=0.0):
    def check(result):
        result = result.reshape(expected.shape)
        if rtol or atol:
            np.testing.assert_allclose(result, expected, rtol, atol, equal_nan=False)
        else:
            np.testing.assert_array_equal(result, expected)

    return check


@cache
def _jitted(function, parallel, fastmath):
    return numba.njit(function, parallel=parallel, fastmath=fastmath, error_model="numpy")


def with_numba(function, *arguments, fastmath=False):
    """Threads do not always pay, so the serial form competes at every thread count."""
    ways = {"Numba": False} | ({"Numba, prange": True} if numba.get_num_threads() > 1 else {})
    return {
        name: partial(_jitted(function, parallel, fastmath), *arguments)
        for name, parallel in ways.items()
    }


def ring(shape, dtype, address, mutex_ids, space=pl.MemorySpace.Vec, layout=None, compact=0):
    kind = pl.TileType(
        shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=compact
    )
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=mutex_ids)


def ceil_div(extent, step):
    return (extent + step - 1) // step
