"""The messages that both hosts give: a launch from Python, and an object that C calls.

Python fills the fields of these formats with values, and `lowering.aot` with `printf` conversions.
The wording of printed output is in `lowering.abi.printing`.
"""

BAD_BLOCK_COUNT = "block_dim must be a positive integer, not {blocks}"

BAD_ARGUMENT = "argument '{name}' {problem}"
BAD_SHAPE = "has shape {shape}, {problem}"
"""A problem of `BAD_ARGUMENT`."""
EMPTY_AXIS = "but every extent must be positive"
"""A problem of `BAD_SHAPE`."""

IN_BLOCK = " (block {block})"
"""The ending of a fault or a warning, if the launch has several blocks."""
OTHERS_WAIT_TOO = ", and so do {count} more"
"""The ending of a deadlock's note, if other cores wait at the same site for the same thing."""
