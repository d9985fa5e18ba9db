"""Launching kernels: arguments, host threads, and stand-ins for the device's packages."""
