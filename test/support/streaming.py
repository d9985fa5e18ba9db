"""Reaching the code for large tensors with small ones."""

from unittest import mock

from pypto_mlir.lowering.elision import streaming


def streaming_small_tensors():
    """What is lowered meanwhile writes a tensor of 256 KiB past the caches. Keep it uncached."""
    sizes = {"STREAMED_BYTES": 256 << 10, "_CACHED_BYTES": 128 << 10, "_SHORTEST_RUN": 128}
    return mock.patch.multiple(streaming, **sizes)
