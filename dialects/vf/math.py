"""Exponentials, logarithms, square roots and division."""
