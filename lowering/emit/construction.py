"""Making ops without the checks and conversions of xDSL's constructors, which are slow.

This fills in xDSL's private fields. A test compares the result with that of `Operation.create`.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import OptionalDef

_NO_VALUES = SSAValues[Any]()


@cache
def _defaults(cls: Any) -> dict[str, Attribute]:
    return {
        name: definition.default_value
        for name, definition in cls.get_irdl_definition().properties.items()
        if definition.default_value is not None and not isinstance(definition, OptionalDef)
    }


def new_op(
    cls: type[Operation],
    operands: Sequence[SSAValue],
    result_type: Any = None,
    properties: Mapping[str, Attribute] | None = None,
    regions: Sequence[Region] = (),
) -> Any:
    """An op with one result if it is given a type, or with as many as it is given in a list."""
    op: Any = object.__new__(cls)
    uses: list[Use] = []
    for operand in operands:
        uses.append(use := Use(op, len(uses)))
        operand.add_use(use)
    op._operands, op._operand_uses = SSAValues(operands), tuple(uses)
    if type(result_type) is list:
        op.results = SSAValues([OpResult(type_, op, n) for n, type_ in enumerate(result_type)])
    else:
        op.results = (
            _NO_VALUES if result_type is None else SSAValues((OpResult(result_type, op, 0),))
        )
    for region in regions:
        op.add_region(region)
    op.properties = {**_defaults(cls), **properties} if properties else _defaults(cls).copy()
    op.attributes, op.location = {}, UNKNOWN_LOC
    return op


def append(block: Block, op: Operation) -> None:
    """`Block.add_op`, for an op that is in no block and does not hold this one."""
    owner: Any = block
    new: Any = op
    new.parent, new._prev_op = block, owner._last_op
    if owner._last_op is None:
        owner._first_op = op
    else:
        owner._last_op._next_op = op
    owner._last_op = op


def dismantle(root: Operation) -> None:
    """Frees all inside an op that is of no more use, far sooner than the cycle collector would."""
    blocks: list[Any] = [block for region in root.regions for block in region.blocks]
    while blocks:
        block = blocks.pop()
        op, block._first_op, block._last_op, block._args = block._first_op, None, None, ()
        while op is not None:
            for use in op._operand_uses:
                use._prev_use = use._next_use = None
            for region in op.regions:
                if region._first_block is not None:
                    blocks += region.blocks
                    region._first_block = region._last_block = None
            op._operand_uses = op._operands = op.results = op.regions = ()
            op._prev_op, op._next_op, op = None, None, op._next_op
