"""The `vf` dialect: computation on 256-byte registers under masks."""

from pypto_mlir.dialects.base import gather_dialect

from .arithmetic import *
from .base import *
from .compare import *
from .convert import *
from .histogram import *
from .logic import *
from .mask import *
from .memory import *
from .move import *
from .types import *

VF = gather_dialect("vf", globals())
