"""`pl.system`: synchronisation between the pipes of a core, and between cores."""

from typing import Any as _Any

from pypto_mlir.frontend import operation as _operation

from .cores import *  # noqa: F403
from .hf32 import *  # noqa: F403
from .matmul import set_mm_layout_transform as set_mm_layout_transform
from .sync import *  # noqa: F403
from .tuning import *  # noqa: F403


def __getattr__(name: str) -> _Any:
    known = {
        function.__name__: function
        for function, public_name in _operation.OPERATIONS.items()
        if public_name.startswith("pl.system.")
    }
    raise _operation.missing_name("pl.system", name, known)
