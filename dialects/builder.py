"""Inserting ops at a point, each stamped with the location of the code that it stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FloatAttr,
    IntegerAttr,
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

OpT = TypeVar("OpT", bound=Operation)
OwnOpT = TypeVar("OwnOpT", bound=Op)


def constant_op(value: int | float, type_: Any) -> arith.ConstantOp:
    if isinstance(type_, IntegerType):
        attribute = IntegerAttr(int(value), type_, truncate_bits=True)
    else:
        attribute = FloatAttr(float(value), type_)
    return arith.ConstantOp.create(result_types=[type_], properties={"value": attribute})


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
        if self.point.insert_before is None:
            self.point.block.add_op(op)
        else:
            self.point.block.insert_op_before(op, self.point.insert_before)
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
        return self.insert(cls.create(operands=operands, result_types=[operands[-1].type])).results[
            0
        ]

    def compare(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        cls = upstream.CmpIOp if isinstance(lhs.type, IntegerType) else upstream.CmpFOp
        properties = cls.predicate_named(predicate)
        return self.insert(
            cls.create(operands=[lhs, rhs], result_types=[i1], properties=properties)
        ).result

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
        ends = [scf.YieldOp(), scf.YieldOp()]
        self.insert(scf.IfOp(condition, [], [ends[0]], [ends[1]]))
        return InsertPoint.before(ends[0]), InsertPoint.before(ends[1])
