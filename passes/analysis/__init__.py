"""Analyses that passes and the lowering share. None changes the IR."""
