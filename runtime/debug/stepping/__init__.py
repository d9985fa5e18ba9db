"""Stopping a running kernel at a prompt: `breakpoint()` and `pypto-run --debug`."""
