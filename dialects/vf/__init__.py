"""The `vf` dialect: computation on 256-byte registers under masks."""

from pypto_mlir.dialects.base import gather_dialect

from .arithmetic import *
from .base import *
from .compare import *
from .composite import *
from .convert import *
from .debug import *
from .gather import *
from .histogram import *
from .inspection import *
from .logic import *
from .mask import *
from .math import *
from .memory import *
from .move import *
from .rearrange import *
from .reduce import *
from .special import *
from .squeeze import *
from .strided import *
from .types import *
from .unaligned import *

VF = gather_dialect("vf", globals())
