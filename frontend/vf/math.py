"""Exponentials, logarithms, square roots and division."""

__all__ = []
