"""Compiling SIMT kernels from text."""

import numpy as np

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.data import NUMBERS
from support.kernels import block, kernel, suite

_DTYPES = {np.dtype(numpy_dtype(dtype)): dtype for dtype in NUMBERS} | {np.dtype(bool): pl.DT_BOOL}


def parameters_for(arrays):
    """The parameter list that takes these arrays, by name."""
    return ", ".join(
        f"{name}: pl.Tensor[{list(array.shape)}, {_DTYPES[array.dtype]!r}]"
        for name, array in arrays.items()
    )


def run_threads(body, threads, prelude="", grid=1, **arrays):
    """Runs `body` as a SIMT kernel on the arrays. `i` is the thread's linear index."""
    decorator = "pl.jit(mode='simt', max_threads=2048)"
    body = block("i = simt.linear_thread_idx()", body)
    main = kernel(parameters_for(arrays), body, prelude, decorator, simt=pl.simt)
    main[grid, threads](*arrays.values())


def run_entry(body, threads, **arrays):
    """Does `run_threads` with the oldest forms of an entry and its launch."""
    names = ", ".join(arrays)
    header = f"@simt.function(max_threads=2048)\ndef entry({names})"
    entry = suite(header, "i = simt.linear_thread_idx()", body)
    launch = f"with pl.section_vector(): simt.launch(entry, threads={threads}, args=({names},))"
    kernel(parameters_for(arrays), launch, entry, simt=pl.simt)[1](*arrays.values())
