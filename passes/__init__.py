"""Rewrites within `vf` and `pl`: legalisation and optimisation."""
