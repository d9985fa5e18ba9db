"""Micro-kernels that count byte values."""
