"""The commands: `pypto-opt`, `pypto-translate` and `pypto-run`."""
