"""The instruments of the profiler, `pypto_mlir.profile`."""

from typing import Any

from xdsl.dialects.builtin import IntAttr, IntegerAttr, UnitAttr, i64
from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition, prop_def

from pypto_mlir.dialects.debug.base import DebugOp
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.errors import InvalidType

PROFILE_CLIENT = "debug.profile"
"""The client of the instrumentation layer that logs what each op moves, computes or waits for."""
_SITE, _DRY = "debug.site", "debug.dry"


@irdl_op_definition
class CountOp(DebugOp):
    """Counts how often a core, or in a SIMT function a thread, comes here.

    In a vector function it also adds `site` to the path that the call takes. `debug-profile`
    inserts these ops.

    ```mlir
    debug.count site(3)
    ```
    """

    name = "debug.count"

    site = prop_def(IntAttr)


def set_site(op: Operation, site: int, *, is_dry: bool) -> None:
    """Numbers an op for the profiler's client. A dry one is only logged, and does not run."""
    op.attributes[_SITE] = IntegerAttr(site, i64)
    if is_dry:
        op.attributes[_DRY] = UnitAttr()


def site_of(op: Operation) -> int:
    site: Any = op.attributes.get(_SITE)
    if type(site) is not IntegerAttr:
        raise InvalidType(f"'{PROFILE_CLIENT}' needs an integer '{_SITE}' here", position_of(op))
    return site.value.data


def is_dry(op: Operation) -> bool:
    return _DRY in op.attributes and not any(result.first_use for result in op.results)
