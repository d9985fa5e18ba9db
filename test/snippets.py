"""Kernels from a few lines of text."""

import textwrap

import numpy as np

import pypto_mlir.language as pl
from harness import load

WILD = [-(2**63), -(2**62), -(2**32), -1000, -1, 0, 1000, 2**31, 2**56, 2**61, 2**62, 2**63 - 1]

_NAMES = {
    "T": pl.Tensor,
    "P": pl.Ptr,
    "N": pl.DYNAMIC,
    "I64": pl.DT_INT64,
    "I32": pl.DT_INT32,
    "U8": pl.DT_UINT8,
    "F16": pl.DT_FP16,
    "F32": pl.DT_FP32,
    "F4": pl.DT_FP4E2M1,
}


def kernel(parameters, body, prelude="", **names):
    """`tile(shape, dtype, addr, layout, compact, valid)` makes a Vec tile in the body."""
    source = (
        "def tile(shape, dtype, addr=0, layout=None, compact=0, valid=(-1, -1)):\n"
        "    kind = pl.TileType(shape, dtype, layout=layout, compact=compact, valid_shape=valid)\n"
        "    return pl.make_tile(kind, addr=addr)\n"
        f"{textwrap.dedent(prelude)}\n@pl.jit\ndef main({parameters}):\n"
        f"{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
    )
    return load(source, **_NAMES | names).main


def numbers(*shape, dtype=np.int32):
    """1, 2, 3 and so on, so that no element looks unwritten."""
    return np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)


def unpack(pairs):
    """4-bit elements, one to a byte."""
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)
