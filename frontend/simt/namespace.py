"""`pl.simt`: the builtins of SIMT code, which many threads run at once."""

from typing import Any as _Any

from pypto_mlir.frontend.operation import missing_name as _missing_name

from .atomics import *
from .convert import *
from .definitions import *
from .groups import *
from .launches import *
from .math import *
from .positions import *
from .sync import *
from .warp import *


def __getattr__(name: str) -> _Any:
    raise _missing_name("pl.simt", name, globals())
