"""Limits on the size and nesting of input, all far above what real kernels need."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_IR_CHARACTERS = 32 << 20
MAX_REGION_DEPTH = 256
MAX_ATTRIBUTE_DEPTH = 256
MAX_ALIAS_CHARACTERS = 1 << 20
MAX_DENSE_ELEMENTS = 1 << 16
MAX_INTEGER_WIDTH = 4096
MAX_NESTING = 200
"""Regions around an op that the frontend emits. Each `elif` is one, and so is a helper call."""
MAX_CALL_DEPTH = 64
MAX_STATEMENTS = 100_000
"""Statements compiled for one kernel, counting a helper's once per call."""
MAX_SEQUENCE_LENGTH = 65_536
MAX_NESTED_ITEMS = 1 << 22
"""In a sequence that a kernel builds and in all those inside it."""
MAX_COMPREHENSION_STEPS = 1 << 19
MAX_TABLE_ENTRIES = 1 << 20
"""In all tables of a kernel. Their text then fits `MAX_IR_CHARACTERS`, also once lowered."""
MAX_STRUCT_BYTES = 256 << 10
MAX_RANK = 32
MAX_GROUP_DEPTH = 8192

_PYTHON_FRAMES = 6000
_lock = threading.Lock()


_saved_limits: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Gives recursive walks enough Python stack for input at the limits above."""
    with _lock:
        _saved_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _PYTHON_FRAMES))
    try:
        yield
    finally:
        # One stack for all threads: the original limit returns when the last of them leaves.
        with _lock:
            sys.setrecursionlimit(_saved_limits.pop())
