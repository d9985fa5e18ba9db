"""Making, copying and freeing IR without the checks and conversions of xDSL's methods.

Those take several times as long. This fills in xDSL's private fields, and tests compare the results
with xDSL's own.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from xdsl import builder
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    BytesAttr,
    DenseArrayBase,
    IntAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    i32,
)
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Operation,
    OpResult,
    Region,
    SSAValue,
    SSAValues,
    Use,
)
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    OptionalDef,
    OptOperandDef,
    OptResultDef,
    VarOperandDef,
    VarResultDef,
)

from pypto_mlir.dialects.accessors import SEGMENT_SIZES

OpT = TypeVar("OpT", bound=Operation)
AttributeT = TypeVar("AttributeT", bound=Attribute)

_new: Any = object.__new__
_NO_VALUES = SSAValues[Any]()
_VALUES = frozenset({OpResult, BlockArgument})
_SEQUENCES = frozenset({list, tuple, SSAValues})


@cache
def default_properties(cls: Any) -> dict[str, Attribute]:
    declared = cls.get_irdl_definition().properties if issubclass(cls, IRDLOperation) else {}
    return {
        name: definition.default_value
        for name, definition in declared.items()
        if definition.default_value is not None and not isinstance(definition, OptionalDef)
    }


def unverified(cls: type[AttributeT], **fields: Any) -> AttributeT:
    """An attribute whose fields are known to be valid."""
    attribute = _new(cls)
    attribute.__dict__.update(fields)
    return attribute


def integer_attribute(value: int, type_: IntegerType) -> IntegerAttr:
    """`IntegerAttr(value, type_, truncate_bits=True)`."""
    if type_.signedness.data is not Signedness.SIGNLESS or not type_.width.data:
        return IntegerAttr(value, type_, truncate_bits=True)
    half = 1 << (type_.width.data - 1)
    number = unverified(IntAttr, data=(value + half) % (2 * half) - half)
    return unverified(IntegerAttr, value=number, type=type_)


def integer_array(element: IntegerType, items: Sequence[int]) -> DenseArrayBase:
    """`DenseArrayBase.from_list`, for `i32` or `i64`."""
    data = struct.pack(f"<{len(items)}{'q' if element.width.data == 64 else 'i'}", *items)
    return unverified(DenseArrayBase, elt_type=element, data=unverified(BytesAttr, data=data))


def new_result(type_: Attribute, op: Operation, index: int) -> OpResult:
    result = _new(OpResult)
    result._type, result.op, result.index, result.first_use = type_, op, index, None
    return result


def link_operands(op: Any, operands: Sequence[Any]) -> None:
    """Gives operands to an op that is not yet among the uses of any value."""
    uses: list[Use] = []
    for operand in operands:
        first = operand.first_use
        uses.append(use := Use(op, len(uses), None, first))
        if first is not None:
            first._prev_use = use
        operand.first_use = use
    op._operands, op._operand_uses = SSAValues(operands), tuple(uses)


def new_op(
    cls: type[Operation],
    operands: Sequence[SSAValue],
    result_type: Any = None,
    properties: Mapping[str, Attribute] | None = None,
    regions: Sequence[Region] = (),
) -> Any:
    """An op with one result if it is given a type, or with as many as it is given in a list."""
    op = _new(cls)
    link_operands(op, operands)
    if type(result_type) is list:
        op.results = SSAValues([new_result(type_, op, n) for n, type_ in enumerate(result_type)])
    else:
        op.results = (
            _NO_VALUES if result_type is None else SSAValues([new_result(result_type, op, 0)])
        )
    for region in regions:
        op.add_region(region)
    op.properties = dict(properties or ())
    for name, value in default_properties(cls).items():
        op.properties.setdefault(name, value)
    op.attributes, op.location = {}, UNKNOWN_LOC
    return op


@lru_cache(maxsize=1024)
def _segment_sizes(sizes: tuple[int, ...]) -> Attribute:
    return integer_array(i32, sizes)


class _Layout(NamedTuple):
    """The class of the definition of each operand and result of an op."""

    operands: list[type]
    results: list[type]
    has_segments: bool


@cache
def _layout_of(cls: Any) -> _Layout | None:
    """None if the op has more than operands, results and properties."""
    op = cls.get_irdl_definition()
    has_segments = list(op.options) == [AttrSizedOperandSegments(as_property=True)]
    if op.attributes or op.regions or op.successors or (op.options and not has_segments):
        return None
    operands, results = ([type(field) for _, field in part] for part in (op.operands, op.results))
    return _Layout(operands, results, has_segments)


def _flattened(fields: Sequence[Any], kinds: list[type], sizes: list[int]) -> list[Any] | None:
    """The items of all fields, if those are of their kinds. Adds how many each has to `sizes`."""
    if len(fields) != len(kinds):
        return None
    items: list[Any] = []
    for index, field in enumerate(fields):
        if type(field) in _SEQUENCES:
            if kinds[index] not in (VarOperandDef, VarResultDef):
                return None
            items += field
            sizes.append(len(field))
        elif field is not None:
            items.append(field)
            sizes.append(1)
        elif kinds[index] in (OptOperandDef, OptResultDef):
            sizes.append(0)
        else:
            return None
    return items


def build(
    cls: Any, operands: Sequence[Any], results: Sequence[Any], properties: dict[str, Attribute]
) -> Any:
    """`IRDLOperation.build`, to which it leaves all unusual forms and all mistakes."""
    # An `ImplicitBuilder` learns of ops from their constructors.
    if builder._current_builder.builder is None and (layout := _layout_of(cls)):
        values = _flattened(operands, layout.operands, sizes := list[int]())
        types = _flattened(results, layout.results, [])
        if values is not None and types is not None and _VALUES.issuperset(map(type, values)):
            if layout.has_segments:
                properties[SEGMENT_SIZES] = _segment_sizes(tuple(sizes))
            return new_op(cls, values, types, properties)
    return cls.build(operands=operands, result_types=results, properties=properties)


def new_block(argument_types: Sequence[Attribute] = ()) -> Block:
    block = _new(Block)
    block._first_op = block._last_op = None
    block._args = tuple(
        [BlockArgument(type_, block, n, UNKNOWN_LOC) for n, type_ in enumerate(argument_types)]
    )
    return block


def new_region(block: Any = None) -> Region:
    """A region that is empty, or holds a block that was in none."""
    region = _new(Region)
    region._first_block = region._last_block = block
    if block is not None:
        block.parent = region
    return region


def insert(op: Any, block: Any, before: Any = None) -> None:
    """Puts an op that is in no block before another, or else at the end of the block."""
    previous = block._last_op if before is None else before._prev_op
    op.parent, op._prev_op, op._next_op = block, previous, before
    if previous is None:
        block._first_op = op
    else:
        previous._next_op = op
    if before is None:
        block._last_op = op
    else:
        before._prev_op = op


def clone(root: OpT) -> OpT:
    """`Operation.clone`, for IR without branches in which each use follows its definition."""
    copies: dict[int, SSAValue] = {}

    def copy_block(old: Any) -> Block:
        new: Any = new_block(old.arg_types)
        for value, copy in zip(old.args, new.args, strict=True):
            copy._name, copy.location, copies[id(value)] = value._name, value.location, copy
        op = old._first_op
        while op is not None:
            insert(copy_op(op), new)
            op = op._next_op
        return new

    def copy_op(old: Any) -> Any:
        new = _new(type(old))
        link_operands(new, [copies.get(id(value), value) for value in old._operands])
        results: list[Any] = []
        for value in old.results:
            results.append(copy := new_result(value._type, new, len(results)))
            results[-1]._name, copies[id(value)] = value._name, copy
        new.results = SSAValues(results)
        new.properties, new.attributes = old.properties.copy(), old.attributes.copy()
        new.location = old.location
        for region in old.regions:
            new.add_region(Region([copy_block(block) for block in region.blocks]))
        return new

    return copy_op(root)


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
                inner = region._first_block
                while inner is not None:
                    blocks.append(inner)
                    inner = inner._next_block
                region._first_block = region._last_block = None
            following = op._next_op
            op._operand_uses = op._operands = op.results = op.regions = ()
            op._prev_op = op._next_op = None
            op = following
