"""The contract between compiled kernels and the host that launches them. It emits no IR.

A kernel's entry point is `i64 (Core *, Launch *, Share *)`. Every host thread of a launch calls it
with the same launch and with memory of its own, and it runs blocks until the share has none left.
The result is `PAUSED` if the thread must call again to go on. Otherwise it is not 0 if the `Worker`
holds something for the host to report.
"""

from . import checks as checks
from . import cube as cube
from . import elision as elision
from . import findings as findings  # Each kind of site must be known before one is decoded.
from .core import *
from .launch import *
from .memory_map import *
from .printing import Template as Template
from .records import *
from .schedule import *
from .sites import *
