"""Convolution by its definition, and the matrices that make a product of it."""

import numpy as np


def _windows(x, kernel, stride, dilation, padding, pad_value):
    """The windows on the last two axes, which become `[Ho, Wo, Kh, Kw]`."""
    pads = [(0, 0)] * (x.ndim - 2) + [padding[:2], padding[2:]]
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    padded = np.pad(x.astype(np.float64), pads, constant_values=pad_value)
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(-2, -1))
    return windows[..., :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def conv2d(x, w, stride=(1, 1), dilation=(1, 1), padding=(0, 0, 0, 0), pad_value=0):
    windows = _windows(x, w.shape[-2:], stride, dilation, padding, pad_value)
    return np.einsum("nchwij,fcij->nfhw", windows, w.astype(np.float64))


def conv3d(x, w, **window):
    """The depth has no padding, and a stride and a dilation of 1."""
    taps = range(w.shape[2])
    depths = range(x.shape[2] - len(taps) + 1)
    planes = [sum(conv2d(x[:, :, d + t], w[:, :, t], **window) for t in taps) for d in depths]
    return np.stack(planes, axis=2)


def blocked(x, c0):
    """`[N, C, ...]` as `[N, C1, ..., C0]`, with zeros for the missing channels."""
    padded = np.zeros((len(x), -(-x.shape[1] // c0) * c0, *x.shape[2:]), x.dtype)
    padded[:, : x.shape[1]] = x
    return np.moveaxis(padded.reshape(len(x), -1, c0, *x.shape[2:]), 2, -1)


def filter_matrix(w, c0):
    """`[N, C, Kh, Kw]` as `[K, N]`."""
    return blocked(w, c0).reshape(len(w), -1).T


def img2col(image, kernel, stride=(1, 1), dilation=(1, 1), padding=(0, 0, 0, 0), pad_value=0):
    """`[C, H, W]` as `[Ho*Wo, K]`."""
    planes = np.moveaxis(blocked(image[None], 16)[0], -1, 1)
    windows = _windows(planes, kernel, stride, dilation, padding, pad_value)
    rows = np.einsum("bchwij->hwbijc", windows)
    return rows.reshape(rows.shape[0] * rows.shape[1], -1)
