"""Ahead-of-time compilation: kernels as C functions, with the host's side of a launch as IR."""
