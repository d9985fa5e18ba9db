"""Reductions over the lanes of a register."""

__all__ = []
