"""Unaligned access, and the squeeze chain."""

__all__ = []
