"""Launching a compiled kernel: its arguments, the memory of its cores, and host threads."""
