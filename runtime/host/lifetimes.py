"""Python objects that native code holds on to."""

import ctypes


def keep_for_ever(value: object) -> None:
    """Leaks a reference to an object that other threads or C++ use even after Python's exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
