"""Reductions over the lanes of a register."""
