"""Gathers and scatters."""

__all__ = []
