"""Reading and clearing a core's special registers."""

__all__ = []
