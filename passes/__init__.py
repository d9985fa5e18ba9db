"""Passes within `vf` and `pl`. `registry` lists them in the order in which they run."""
