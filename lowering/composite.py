"""Ops that do several steps of arithmetic, and wide integer arithmetic."""
