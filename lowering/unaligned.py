"""Unaligned access, and the squeeze chain."""
