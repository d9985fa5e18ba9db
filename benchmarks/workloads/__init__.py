"""Kernels written as for the device, each beside the same job in NumPy, PyTorch and Numba."""

from . import (
    attention,
    bits,
    elementwise,
    global_norm,
    histogram,
    matmul,
    norm,
    quantize,
    scatter,
    simt,
    softmax,
    top_k,
)

TOPICS = (
    bits,
    histogram,
    elementwise,
    softmax,
    norm,
    global_norm,
    quantize,
    top_k,
    scatter,
    matmul,
    attention,
    simt,
)
WORKLOADS = [workload for topic in TOPICS for workload in topic.WORKLOADS]
VARIANTS = [workload for topic in TOPICS for workload in topic.VARIANTS]
