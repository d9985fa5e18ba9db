"""The `simt` dialect: scalar code that many threads run at once, in warps of 32.

A `simt.func` is written for one thread, with the scalars and the control flow of `pl`, `arith` and
`scf`. Passes turn it into code for one warp, in which a value that differs between the lanes is a
`vector<32x...>`. So an operand or a result of these ops may be a scalar or such a vector.
"""

from pypto_mlir.dialects.base import gather_dialect

from .atomics import *
from .base import *
from .convert import *
from .debug import *
from .functions import *
from .groups import *
from .math import *
from .memory import *
from .positions import *
from .resumption import *
from .sync import *
from .warp import *

SIMT = gather_dialect("simt", globals())
