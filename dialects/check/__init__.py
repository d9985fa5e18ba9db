"""The `check` dialect: the instruments of checked mode. No op of it changes a kernel's results."""

from pypto_mlir.dialects.base import gather_dialect

from .base import *
from .extents import *
from .hazards import *
from .loops import *
from .markers import *
from .pipelines import *
from .portability import *
from .quirks import *
from .races import *
from .threads import *
from .traps import *
from .undefined import *

CHECK = gather_dialect("check", globals())
