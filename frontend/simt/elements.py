"""A thread's access to one element of a tensor or a tile."""

from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.errors import NotSupported
from pypto_mlir.frontend import integers, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.values import Scalar, Tensor, Tile


def _index(value: Any) -> SSAValue:
    if isinstance(value, slice):
        raise NotSupported(
            "slices are not supported in a SIMT function; add the slice's start to the indices"
        )
    if isinstance(value, Scalar) and value.dtype.is_int():
        # A clamp of UINT64, as kernels have it, would hide that neighbouring lanes are adjacent.
        return scalars.materialize(value, DataType.INT64)
    return scalars.index(value, "an index")


def indices(index: Any) -> list[SSAValue]:
    return list(map(_index, index if isinstance(index, tuple) else (index,)))


def read(container: Tile | Tensor, index: Any) -> Scalar:
    scalars.check_has_scalars(dtype := container.dtype)
    value = emitter().value(simt.LoadOp, container.ssa, indices(index), to=SCALAR_TYPES[dtype])
    return integers.element(value, dtype)


def write(container: Tile | Tensor, index: Any, value: Any) -> None:
    scalars.check_has_scalars(container.dtype)
    place = indices(index)
    emitter().op(simt.StoreOp, container.ssa, place, scalars.materialize(value, container.dtype))
