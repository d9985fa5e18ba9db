"""Moving lanes about, in registers and in masks."""

__all__ = []
