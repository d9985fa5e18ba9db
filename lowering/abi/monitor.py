"""The memory that a kernel shares with a tool that watches its launch, such as the debugger."""

from pypto_mlir.lowering.abi.records import Pointer, Record


class Monitor(Record):
    """The start of that memory. Each tool nests it first in a record of its own."""

    stopped_core = Pointer()
    """The core that has returned to the host to have it look, or null."""
