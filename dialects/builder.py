"""Inserting ops at a point, each stamped with the location of the code that it stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FloatAttr,
    IntegerType,
    LocationAttr,
    Signedness,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl, upstream
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.construction import (
    insert,
    integer_attribute,
    new_block,
    new_op,
    new_region,
)

OpT = TypeVar("OpT", bound=Operation)
OwnOpT = TypeVar("OwnOpT", bound=Op)


def constant_op(value: int | float, type_: Any) -> arith.ConstantOp:
    if isinstance(type_, IntegerType):
        attribute = integer_attribute(int(value), type_)
    else:
        attribute = FloatAttr(float(value), type_)
    return new_op(arith.ConstantOp, (), type_, {"value": attribute})


def suggest_name(value: SSAValue, name: str) -> None:
    """Names an unnamed value, if IR text can spell the name."""
    if value.name_hint is None and name.isascii() and name.isidentifier():
        value.name_hint = name


class Builder:
    """Inserts ops at a point, and stamps each with the current location."""

    def __init__(self, point: InsertPoint, location: LocationAttr = UNKNOWN_LOC) -> None:
        self.point = point
        self.location = location

    @staticmethod
    def before(op: Operation) -> "Builder":
        return Builder(InsertPoint.before(op), op.location)

    @contextmanager
    def at(self, point: InsertPoint | Block) -> Iterator[None]:
        """Moves to a point, or to the end of a block, for the length of a `with`."""
        saved = self.point
        self.point = InsertPoint(point) if isinstance(point, Block) else point
        try:
            yield
        finally:
            self.point = saved

    def insert(self, op: OpT) -> OpT:
        op.location = self.location
        block, following = self.point.block, self.point.insert_before
        if (
            op.parent is None
            and not op.regions
            and (following is None or following.parent is block)
        ):
            insert(op, block, following)
        elif following is None:
            block.add_op(op)
        else:
            block.insert_op_before(op, following)
        return op

    def op(self, cls: type[OwnOpT], *operands: Any, **named: Any) -> OwnOpT:
        """Inserts a `vf` or `pl` op. The arguments are those of `Op.make`."""
        return self.insert(cls.make(*operands, **named))

    def value(self, cls: type[Op], *operands: Any, **named: Any) -> SSAValue:
        return self.op(cls, *operands, **named).results[0]

    def constant(self, value: int | float, type_: Attribute = i64) -> SSAValue:
        return self.insert(constant_op(value, type_)).result

    def zero(self, type_: Attribute) -> SSAValue:
        if isinstance(type_, IntegerType) and type_.signedness.data is Signedness.SIGNLESS:
            return self.constant(0, type_)
        return self.value(pl.ZeroOp, to=type_)

    def arith(self, cls: type[Operation], *operands: SSAValue) -> SSAValue:
        """Inserts an `arith` op whose result has the type of its last operand."""
        (result,) = self.insert(new_op(cls, operands, operands[-1].type)).results
        return result

    def compare(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        cls = upstream.CmpIOp if isinstance(lhs.type, IntegerType) else upstream.CmpFOp
        (result,) = self.insert(new_op(cls, (lhs, rhs), i1, cls.predicate_named(predicate))).results
        return result

    def select(self, condition: SSAValue, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        return self.arith(upstream.SelectOp, condition, lhs, rhs)

    def negate(self, condition: SSAValue) -> SSAValue:
        return self.arith(arith.XOrIOp, condition, self.constant(1, i1))

    def cell(self, content: Attribute) -> SSAValue:
        return self.value(pl.CellOp, to=pl.CellType(content))

    def get(self, cell: SSAValue[Any]) -> SSAValue:
        return self.value(pl.GetOp, cell, to=cell.type.content)

    def branch(self, condition: SSAValue) -> tuple[InsertPoint, InsertPoint]:
        """Inserts an `scf.if` without results, and gives the insertion points of its arms."""
        ends, arms = [new_op(scf.YieldOp, ()) for _ in range(2)], [new_block(), new_block()]
        for end, arm in zip(ends, arms, strict=True):
            insert(end, arm)
        self.insert(new_op(scf.IfOp, [condition], regions=list(map(new_region, arms))))
        return InsertPoint.before(ends[0]), InsertPoint.before(ends[1])
