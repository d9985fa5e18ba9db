"""Ascend C programs on the host: C++ by the system's compiler, register ops by our pipeline."""
