"""Quicker descriptors for the named operands and results of an op.

xDSL's reach a value through five calls, and unpack the sizes of the segments each time.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from xdsl.ir import SSAValues
from xdsl.irdl import (
    BeforeVariadicSingleAccessor,
    OptionalAttrAccessor,
    SingleAttrAccessor,
    VariadicAttrAccessor,
)

SEGMENT_SIZES = "operandSegmentSizes"

_item: Callable[[Any, Any], Any] = tuple.__getitem__


@lru_cache(maxsize=1024)
def _segments(sizes: bytes) -> list[slice]:
    ends = accumulate(struct.unpack(f"<{len(sizes) // 4}i", sizes), initial=0)
    return [slice(start, end) for start, end in pairwise(ends)]


def _operand_getter(usual: Any, index: int) -> Callable[[Any], Any] | None:
    def segment(op: Any) -> Any:
        return _item(op._operands, _segments(op.properties[SEGMENT_SIZES].data.data)[index])

    def first(op: Any) -> Any:
        return values[0] if (values := segment(op)) else None

    if type(usual) is BeforeVariadicSingleAccessor:
        return lambda op: _item(op._operands, index)
    if type(usual) in (SingleAttrAccessor, OptionalAttrAccessor) and usual.option.as_property:
        return first
    if type(usual) is VariadicAttrAccessor and usual.option.as_property:
        return lambda op: SSAValues(segment(op))
    return None


def replace_accessors(cls: Any) -> None:
    """Replaces those of the common kinds in a class that `irdl_op_definition` has finished."""
    definition, members = cls.get_irdl_definition(), vars(cls)
    for index, (name, _) in enumerate(definition.operands):
        if getter := _operand_getter(members[name], index):
            setattr(cls, name, property(getter))
    for index, (name, _) in enumerate(definition.results):
        if type(members[name]) is BeforeVariadicSingleAccessor:
            setattr(cls, name, property(lambda op, index=index: _item(op.results, index)))
