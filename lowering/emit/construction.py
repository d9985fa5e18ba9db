"""Making lowered ops: whole, or as drafts, which can be printed but not yet rewritten.

A draft is not among the uses of its operands, shares its dictionary of properties with others, and
lacks those that have their default values. That halves the time of making and freeing it, and a
launch only prints what it has lowered. For anyone else, each function is completed when it ends.
"""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import Attribute, Block, Operation, SSAValue, SSAValues

from pypto_mlir.dialects.construction import default_properties, link_operands
from pypto_mlir.dialects.construction import new_op as new_op
from pypto_mlir.dialects.walking import ops_in

_NO_PROPERTIES: Mapping[str, Attribute] = {}


def new_draft(
    cls: type[Operation],
    operands: list[SSAValue],
    properties: Mapping[str, Attribute] | None,
    location: Attribute,
) -> Any:
    """A draft with no results or regions yet. Its results are to be a plain tuple."""
    op: Any = object.__new__(cls)
    op._operands = operands
    op.results = ()
    op.properties = properties or _NO_PROPERTIES
    op.attributes = {}
    op.location = location
    return op


def complete(body: Block) -> None:
    """Makes the drafts in a function's body what xDSL would have made."""
    ops: list[Any] = ops_in(body)
    for op in ops:
        if type(op.results) is tuple:
            link_operands(op, op._operands)
            op.results = SSAValues(op.results)
            op.properties = {**default_properties(type(op)), **op.properties}
