"""The `pl` dialect: kernels, control flow, scalars, and tiles in on-chip memory."""

from pypto_mlir.dialects.base import gather_dialect

from .accumulator import *
from .arithmetic import *
from .arrays import *
from .atomics import *
from .broadcast import *
from .cells import *
from .compare import *
from .composite import *
from .control import *
from .convert import *
from .convolution import *
from .cores import *
from .debug import *
from .elision import *
from .fusion import *
from .gather import *
from .hf32 import *
from .histogram import *
from .kernel import *
from .mat_fill import *
from .matmul import *
from .memory import *
from .move import *
from .mutex import *
from .pipes import *
from .rearrange import *
from .reduce import *
from .scalar import *
from .sort import *
from .special import *
from .stages import *
from .structs import *
from .sync import *
from .tables import *
from .tensor_lists import *
from .tiles import *
from .tuning import *
from .types import *
from .views import *

PL = gather_dialect("pl", globals())
