"""`pl.simt`: the builtins of SIMT code, which many threads run at once."""

from typing import Any as _Any

from pypto_mlir.frontend.operation import missing_name as _missing_name
from pypto_mlir.frontend.pl.simt import function as function


def __getattr__(name: str) -> _Any:
    raise _missing_name("pl.simt", name, globals())
