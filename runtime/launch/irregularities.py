"""What keeps warm launches from their fast path. It imports nothing, so the device may use it."""

irregularities: set[object] = set()
"""Not empty once a limit has been set, or during a capture, a recording or a profile."""
