"""Python objects that native code holds on to."""

import ctypes


def keep_for_ever(value: object) -> None:
    """For what other threads or C++ use to the very end, which not even Python's exit may free."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
