"""A core's special registers."""

__all__ = []
