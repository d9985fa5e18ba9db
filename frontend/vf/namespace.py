"""`vf`: the operations of a vector function."""

from typing import Any as _Any

from pypto_mlir.frontend.operation import UnknownName as _UnknownName
from pypto_mlir.frontend.operation import missing_name as _missing_name
from pypto_mlir.frontend.register_advice import FOR_MISSING_NAMES as _FOR_MISSING_NAMES

from .addressing import *
from .arithmetic import *
from .compare import *
from .composite import *
from .convert import *
from .gather import *
from .histogram import *
from .logic import *
from .mask import *
from .math import *
from .memory import *
from .move import *
from .rearrange import *
from .reduce import *
from .special import *
from .squeeze import *
from .types import *
from .unaligned import *


def __getattr__(name: str) -> _Any:
    if advice := _FOR_MISSING_NAMES.get(name):
        raise _UnknownName(f"unknown operation 'vf.{name}'; use {advice}")
    raise _missing_name("vf", name, globals())
