"""The instruments of the debugger, of the profiler and of coverage.

Its ops tell the host what a kernel does, and change none of its results. They are inserted only
for the launches that a tool watches.
"""

from pypto_mlir.dialects.base import gather_dialect

from .base import *
from .coverage import *
from .profile import *
from .stepping import *
from .trace import *

DEBUG = gather_dialect("debug", globals())
