"""Writing a kernel's values where the host can read them; see `runtime.debug.values`.

A scalar is a word with its bits at the low end, and in a SIMT function one for each lane of the
warp. A register or a mask is its raw bytes. A reference is a word for each of its `part_types`.
"""

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.warps import WARP_SIZE, element_of
from pypto_mlir.lowering.abi import WORD_BYTES
from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import part_types

MASK_BYTES = vf.REGISTER_BYTES // 8


def value_bytes(type_: Attribute, *, in_threads: bool) -> int:
    if isinstance(type_, vf.RegType):
        return vf.REGISTER_BYTES
    if isinstance(type_, vf.MaskType):
        return MASK_BYTES
    if scalar_dtype(element_of(type_)):
        return WORD_BYTES * (WARP_SIZE if in_threads else 1)
    return WORD_BYTES * len(part_types(type_))


def _words(part: Val) -> Val:
    if part.type == POINTER:
        return address_of(part)
    return (part if part.element == i1 else part.bits()).resize(64)


def encoded(cx: FunctionContext, value: SSAValue, *, in_threads: bool) -> list[Val]:
    """The pieces to store, one after the other."""
    parts = cx.parts([value])
    if isinstance(value.type, vf.RegType):
        return parts
    if isinstance(value.type, vf.MaskType):
        return [parts[0].bitcast(int_type(vf.REGISTER_BYTES))]
    words = list(map(_words, parts))
    if in_threads and scalar_dtype(value.type):
        return [words[0].splat(WARP_SIZE)]
    return words
