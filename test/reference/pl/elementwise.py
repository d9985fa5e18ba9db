"""Elementwise tile ops, as functions of arrays that already have the shape of the loop range."""

import numpy as np

import pypto_mlir.language as pl
from reference.formats import is_integer
from reference.vf import arithmetic, composite, convert, logic, math


def _flat(model, **options):
    """A register model, on any number of lanes and with all of them active."""

    def lifted(*operands):
        first = operands[0]
        lanes = [np.broadcast_to(operand, first.shape).ravel() for operand in operands]
        padded = [
            np.resize(a, -(-a.size // 256) * 256).reshape(-1, 256 // a.itemsize) for a in lanes
        ]
        rows = [model(*row, np.ones(256, bool), **options) for row in zip(*padded, strict=True)]
        return np.array(rows, first.dtype).ravel()[: first.size].reshape(first.shape)

    return lifted


add, sub, mul = map(_flat, (arithmetic.add, arithmetic.sub, arithmetic.mul))
maximum, minimum = _flat(arithmetic.max), _flat(arithmetic.min)
neg, abs, relu = map(_flat, (arithmetic.neg, arithmetic.abs, arithmetic.relu))
shl, shr = _flat(logic.shift_left), _flat(logic.shift_right)
exp, log, sqrt = (_flat(model, precision=True) for model in (math.exp, math.log, math.sqrt))
_fused = _flat(composite.mul_add_dst_acc)
and_, or_, xor, not_ = np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert
eq, ne, lt, le = np.equal, np.not_equal, np.less, np.less_equal
gt, ge = np.greater, np.greater_equal


def div(a, b):
    quotient = _flat(math.div, precision=True)(a, b)
    return np.where(b == 0, 0, quotient) if is_integer(a) else quotient


def rem(a, b):
    """NumPy's remainder is Python's, and is 0 for an integer divisor of 0."""
    return np.remainder(a, b)


def expdif(a, b):
    return exp(sub(a, b))


def rsqrt(a):
    """The exact root and the exact quotient, each rounded to FP32."""
    return recip(sqrt(a.astype(np.float32))).astype(a.dtype)


def recip(a):
    return div(np.ones_like(a), a)


def axpy(out, src, alpha):
    return _fused(out, src.astype(out.dtype), np.array(alpha, src.dtype).astype(out.dtype))


def partial(operation, old, first, second):
    """Each source is its own valid region."""
    result = old.copy()
    for source in (first, second):
        result[: source.shape[0], : source.shape[1]] = source
    both = tuple(slice(min(pair)) for pair in zip(first.shape, second.shape, strict=True))
    result[both] = operation(first[both], second[both])
    return result


def cast(a, source, dtype, mode="ROUND"):
    """4-bit codes are one to a byte."""
    if dtype is pl.DT_HF8:
        mode = "ROUND"
    elif dtype in (pl.DT_FP8E4M3FN, pl.DT_FP8E5M2):
        mode = "RINT"
    elif mode == "NONE" or (mode == "ODD" and (source, dtype) != (pl.DT_FP32, pl.DT_FP16)):
        mode = "TRUNC" if dtype.is_int() else "RINT"
    return convert.convert(a.ravel(), source, dtype, mode, dtype.is_int()).reshape(a.shape)


def quant(src, scale, offset=None):
    if offset is None:
        return np.clip(np.nan_to_num(np.rint(src * scale)), -128, 127).astype(np.int8)
    return np.clip(np.nan_to_num(np.rint(src * scale + offset)), 0, 255).astype(np.uint8)


def dequant(src, scale, offset):
    return (src.astype(np.float32) - offset) * scale
