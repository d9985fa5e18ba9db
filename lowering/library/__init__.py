"""Micro-kernels: the loops behind copies, elementwise ops and products. They know no op."""
