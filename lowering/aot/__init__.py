"""Ahead of time: kernels as C functions, with the rest of a launch compiled in beside them."""
