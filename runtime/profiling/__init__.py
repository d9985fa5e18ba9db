"""The profiler: exact counts of what a launch does, and an estimate of its time on the card."""
