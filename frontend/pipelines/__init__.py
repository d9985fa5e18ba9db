"""The structure of a pipelined kernel: what the walk records, its schedule, and its rules."""
