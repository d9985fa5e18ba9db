"""AI-CPU kernels: scalar code for the chip's general-purpose processor, which has no tiles."""

from functools import partial, reduce
from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidVal, NotSupported
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Tensor, describe, get_attribute, to_host

__all__ = ["numel"]

_OPERATIONS = """
    range constexpr make_tuple struct struct_array array getval setval numel
    const astype min max scalar_abs floor ceil ceildiv get_cycle
    get_block_idx get_block_num get_subblock_idx get_subblock_num printf pto_assert trap
"""
_ALLOWED = {f"pl.{name}" for name in _OPERATIONS.split()}


def check_call(name: str) -> None:
    """Refuses an operation or a vector function that an AI-CPU kernel cannot call."""
    if emitter().iteration.is_aicpu and name not in _ALLOWED and not name.startswith("pl.atomic_"):
        raise NotSupported(
            f"{name} is not supported in an AI-CPU kernel, which computes on scalars and on "
            "single elements of tensors; do this in an ordinary kernel"
        )


def report_status(value: Any) -> None:
    """Compiles the value of a `return` that ends an AI-CPU kernel."""
    if not (isinstance(value, Number) and scalars.dtype_of(value).is_int()):
        raise InvalidVal(
            f"an AI-CPU kernel returns an integer KERNEL_STATUS code, not {describe(value)}; "
            "0 means success"
        )
    if to_host(value) != 0:
        emitter().op(pl.CheckStatusOp, scalars.materialize(value, DataType.INT64))


@pl_operation()
def numel(tensor: Tensor) -> Number:
    """The product of a tensor's extents, which is constant if they all are. For AI-CPU kernels."""
    if not emitter().iteration.is_aicpu:
        raise NotSupported(
            'pl.numel works only in a kernel with mode="aicpu_kernel"; multiply the extents in '
            ".shape"
        )
    return reduce(partial(scalars.binary, "*"), get_attribute(tensor, "shape"), 1)
