"""Writing vector, arith, scf and llvm ops as Python expressions.

A `Val` wraps an SSA value. Python numbers mix freely with it and become constants of its type,
and integer arithmetic on known scalars folds, so rules need no special cases for constants.
"""

import operator
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, TypeAlias, Union

from xdsl.dialects import arith, llvm, scf, vector
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    StringAttr,
    VectorType,
    f32,
    f64,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pypto_mlir.dialects import upstream
from pypto_mlir.lowering.emit.construction import append, new_op

POINTER = llvm.LLVMPointerType()

_BYTE_STEP: dict[str, Attribute] = {
    "elem_type": i8,
    "noWrapFlags": IntegerAttr(0, i32),
    "rawConstantIndices": DenseArrayBase.from_list(i32, [llvm.GEP_USE_SSA_VAL]),
}

Operand: TypeAlias = Union["Val", int, float]
OpClass: TypeAlias = type[Operation]


@cache
def int_type(width: int) -> IntegerType:
    return IntegerType(width)


@cache
def shaped(element: Any, lanes: int | None) -> Attribute:
    """A vector of `lanes` elements, or for None the element itself."""
    return element if lanes is None else VectorType(element, [lanes])


def size_of(type_: Any) -> int:
    """The bytes of a scalar or a vector."""
    if isinstance(type_, VectorType):
        return type_.element_count() * size_of(type_.element_type)
    return type_.bitwidth // 8


@cache
def _alignment(alignment: int) -> dict[str, Attribute]:
    return {"alignment": IntegerAttr(alignment, i64)}


@lru_cache(maxsize=4096)
def _integer_value(value: int, width: int) -> dict[str, Attribute]:
    return {"value": IntegerAttr(value, int_type(width), truncate_bits=True)}


@cache
def _predicate(cls: Any, name: str) -> dict[str, Attribute]:
    return cls.predicate_named(name)


@cache
def call_properties(arguments: int) -> dict[str, Attribute]:
    """What any call with that many arguments has, besides its callee."""
    return {
        "operandSegmentSizes": DenseArrayBase.from_list(i32, [arguments, 0]),
        "op_bundle_sizes": DenseArrayBase.from_list(i32, []),
    }


@cache
def _intrinsic(name: str, arguments: int) -> dict[str, Attribute]:
    return {"intrin": StringAttr(f"llvm.{name}"), **call_properties(arguments)}


def _signed(value: int, width: int) -> int:
    half = 1 << (width - 1)
    return (value + half) % (2 * half) - half if width > 1 else value & 1


_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Val:
    """A scalar, vector or pointer. `<`, `>>` and the like read integers as signed."""

    __slots__ = ("_ssa", "builder", "element", "known", "lanes", "type")

    def __init__(
        self, builder: "IRBuilder", source: SSAValue | Attribute, known: int | None = None
    ) -> None:
        """`source` is the type of a `known` value."""
        # xDSL's classes are abstract ones, for which `isinstance` is slow.
        given: Any = source
        self.builder = builder
        self._ssa: SSAValue | None = given if known is None else None
        type_ = given.type if known is None else given
        self.type: Attribute = type_
        self.known = known
        """The signed value of a constant integer scalar."""
        is_vector = type(type_) is VectorType
        self.element: Any = type_.element_type if is_vector else type_
        self.lanes: int | None = type_.shape.data[0].data if is_vector else None

    @property
    def ssa(self) -> SSAValue:
        if self._ssa is None:  # A constant gets an op only once something uses it.
            assert self.known is not None
            self._ssa = self.builder.pooled(self.known, self.type)
        return self._ssa

    @property
    def width(self) -> int:
        return self.element.bitwidth

    @property
    def is_float(self) -> bool:
        return type(self.element) is not IntegerType

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth at compile time")

    def like(self, other: Operand) -> "Val":
        """`other` as a value of this one's type and shape."""
        if not isinstance(other, Val):
            return self.builder.constant(other, self.type)
        return other.splat(self.lanes) if self.lanes and not other.lanes else other

    def apply(self, cls: OpClass, *others: Operand) -> "Val":
        return self.builder.value(cls, [self, *map(self.like, others)], self.type)

    def _integer(
        self,
        cls: OpClass,
        other: Operand,
        fold: Callable[[int, int], int],
        unit: int | None = None,
    ) -> "Val":
        other = self.like(other)
        if self.known is not None and other.known is not None:
            return self.like(fold(self.known, other.known))
        if unit is not None and other.known == _signed(unit, self.width):
            return self
        return other.like(self).apply(cls, other)

    def _commutative(
        self, cls: OpClass, other: Operand, fold: Callable[[int, int], int], unit: int
    ) -> "Val":
        lhs, rhs = (self.like(other), self) if self.known is not None else (self, other)
        return lhs._integer(cls, rhs, fold, unit)

    def __add__(self, other: Operand) -> "Val":
        if self.is_float:
            return self.apply(arith.AddfOp, other)
        return self._commutative(arith.AddiOp, other, operator.add, 0)

    def __sub__(self, other: Operand) -> "Val":
        if self.is_float:
            return self.apply(arith.SubfOp, other)
        return self._integer(arith.SubiOp, other, operator.sub, 0)

    def __mul__(self, other: Operand) -> "Val":
        if self.is_float:
            return self.apply(arith.MulfOp, other)
        return self._commutative(arith.MuliOp, other, operator.mul, 1)

    def __truediv__(self, other: Operand) -> "Val":
        return self.apply(arith.DivfOp, other)

    def __and__(self, other: Operand) -> "Val":
        return self._commutative(arith.AndIOp, other, operator.and_, -1)

    def __or__(self, other: Operand) -> "Val":
        return self._commutative(arith.OrIOp, other, operator.or_, 0)

    def __xor__(self, other: Operand) -> "Val":
        return self._commutative(arith.XOrIOp, other, operator.xor, 0)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __rsub__(self, other: Operand) -> "Val":
        return self.like(other) - self

    def __neg__(self) -> "Val":
        return self.apply(arith.NegfOp) if self.is_float else 0 - self

    def __invert__(self) -> "Val":
        return self ^ -1

    def __lshift__(self, count: Operand) -> "Val":
        return self._integer(arith.ShLIOp, count, operator.lshift, 0)

    def __rshift__(self, count: Operand) -> "Val":
        return self._integer(arith.ShRSIOp, count, operator.rshift, 0)

    def lshr(self, count: Operand) -> "Val":
        return self._integer(arith.ShRUIOp, count, lambda a, b: (a % (1 << self.width)) >> b, 0)

    def smin(self, other: Operand) -> "Val":
        return self._integer(arith.MinSIOp, other, min)

    def smax(self, other: Operand) -> "Val":
        return self._integer(arith.MaxSIOp, other, max)

    def clamp(self, lowest: Operand, highest: Operand) -> "Val":
        return self.smax(lowest).smin(highest)

    def compare(self, predicate: str, other: Operand) -> "Val":
        """Compares by one of the predicates of `arith.cmpi` or `arith.cmpf`."""
        other = self.like(other)
        if self.known is not None and other.known is not None:
            pair = (self.known, other.known)
            if predicate[0] == "u":
                pair = tuple(value % (1 << self.width) for value in pair)
            return self.builder.constant(_RELATIONS[predicate[-2:]](*pair), i1)
        cls = upstream.CmpFOp if self.is_float else upstream.CmpIOp
        operands = [other.like(self), other]
        result_type = shaped(i1, other.lanes)
        return self.builder.value(cls, operands, result_type, _predicate(cls, predicate))

    def eq(self, other: Operand) -> "Val":
        return self.compare("oeq" if self.is_float else "eq", other)

    def ne(self, other: Operand) -> "Val":
        return self.compare("une" if self.is_float else "ne", other)

    def __lt__(self, other: Operand) -> "Val":
        return self.compare("olt" if self.is_float else "slt", other)

    def __le__(self, other: Operand) -> "Val":
        return self.compare("ole" if self.is_float else "sle", other)

    def __gt__(self, other: Operand) -> "Val":
        return self.compare("ogt" if self.is_float else "sgt", other)

    def __ge__(self, other: Operand) -> "Val":
        return self.compare("oge" if self.is_float else "sge", other)

    def select(self, if_true: Operand, if_false: Operand) -> "Val":
        """Chooses by this condition. Two plain numbers are taken as `i64`."""
        model = if_true if isinstance(if_true, Val) else if_false
        model = model if isinstance(model, Val) else self.builder.constant(model)
        choices = [model.like(if_true), model.like(if_false)]
        if self.known is not None:
            return choices[not self.known]
        return self.builder.value(upstream.SelectOp, [self, *choices], model.type)

    def cast(self, cls: OpClass, element: Attribute) -> "Val":
        """Converts every lane with an `arith` cast."""
        return self.builder.value(cls, [self], shaped(element, self.lanes))

    def resize(self, width: int, *, signed: bool = False) -> "Val":
        """Truncates or extends integers."""
        if width == self.width:
            return self
        if self.known is not None:
            value = self.known if signed else self.known % (1 << self.width)
            return self.builder.constant(value, int_type(width))
        widen = upstream.ExtSIOp if signed else upstream.ExtUIOp
        return self.cast(upstream.TruncIOp if width < self.width else widen, int_type(width))

    def bitcast(self, type_: Attribute) -> "Val":
        return self if type_ == self.type else self.builder.value(llvm.BitcastOp, [self], type_)

    def view(self, element: Any) -> "Val":
        """The same bits as lanes of another type."""
        lanes = self.lanes and self.lanes * self.width // element.bitwidth
        return self.bitcast(shaped(element, lanes))

    def bits(self) -> "Val":
        return self.view(int_type(self.width))

    def splat(self, lanes: int) -> "Val":
        if self.known is not None:
            return self.builder.constant(self.known, shaped(self.type, lanes))
        if self.type == i8 and lanes % 64 == 0:
            # LLVM 22 never finishes selecting a splat of some bytes of a vector for AVX-512 VBMI.
            return (self.resize(16) * 0x0101).splat(lanes // 2).view(i8)
        return self.builder.value(vector.BroadcastOp, [self], shaped(self.type, lanes))

    def shuffle(self, indices: Sequence[int], other: "Operand | None" = None) -> "Val":
        """Picks lanes from this vector followed by `other`."""
        mask = DenseArrayBase(i64, BytesAttr(struct.pack(f"<{len(indices)}q", *indices)))
        operands = [self, self if other is None else self.like(other)]
        type_ = shaped(self.element, len(indices))
        return self.builder.value(vector.ShuffleOp, operands, type_, {"mask": mask})

    def lane(self, index: int) -> "Val":
        position = {"static_position": DenseArrayBase.from_list(i64, [index])}
        return self.builder.value(vector.ExtractOp, [self], self.element, position)

    def intrinsic(self, name: str, *others: Operand) -> "Val":
        """Calls an LLVM intrinsic whose result has this value's type."""
        return self.builder.intrinsic(name, [self, *map(self.like, others)], self.type)

    def at(self, offset: Operand) -> "Val":
        """This pointer, moved by a number of bytes."""
        offset = self.builder.index(offset)
        if offset.known == 0:
            return self
        return self.builder.value(llvm.GEPOp, [self, offset], POINTER, _BYTE_STEP)

    def to_pointer_slot(self) -> "Val":
        """This pointer, with a `load` that gives a pointer unless it is told otherwise."""
        return _PointerSlot(self.builder, self.ssa)

    def load(self, type_: Attribute = i64, alignment: int = 1) -> "Val":
        return self.builder.value(llvm.LoadOp, [self], type_, _alignment(alignment))

    def masked_load(self, type_: Attribute, active: "Val") -> "Val":
        """Loads only the active lanes, and gives zero in the others."""
        operands = [self, active, self.builder.constant(0, type_)]
        alignment = {"alignment": IntegerAttr(1, i32)}
        return self.builder.value(upstream.MaskedLoadOp, operands, type_, alignment)

    def masked_store(self, values: "Val", active: "Val") -> None:
        """Stores only the active lanes. LLVM scalarises this unless the target has AVX-512."""
        operands = [values.ssa, self.ssa, active.ssa]
        alignment = {"alignment": IntegerAttr(1, i32)}
        self.builder.insert(upstream.MaskedStoreOp.create(operands=operands, properties=alignment))

    def store(self, value: Operand, alignment: int = 1) -> None:
        operands = [self.builder.index(value).ssa, self.ssa]
        self.builder.insert(new_op(llvm.StoreOp, operands, None, _alignment(alignment)))


class _PointerSlot(Val):
    """The address of a pointer, such as that of a record's `Pointer` field."""

    __slots__ = ()

    def load(self, type_: Attribute = POINTER, alignment: int = 1) -> Val:
        return super().load(type_, alignment)


class IRBuilder:
    """Appends ops to one function."""

    def __init__(self, entry: Block) -> None:
        self.entry = entry
        self.block = entry
        self.location: LocationAttr = UNKNOWN_LOC
        self._pool: dict[tuple[Any, Attribute | int], SSAValue] = {}
        self._last_hoisted: Operation | None = None

    def insert(self, op: Any) -> Any:
        op.location = self.location
        append(self.block, op)
        return op

    def hoist(self, op: Operation) -> SSAValue:
        """Inserts an op at the top of the function, where it dominates everything."""
        if self._last_hoisted:
            self.entry.insert_op_after(op, self._last_hoisted)
        elif self.entry.first_op:
            self.entry.insert_op_before(op, self.entry.first_op)
        else:
            self.entry.add_op(op)
        self._last_hoisted = op
        return op.results[0]

    def value(
        self,
        cls: OpClass,
        operands: Sequence[Val],
        type_: Attribute,
        properties: Mapping[str, Attribute] | None = None,
    ) -> Val:
        op = new_op(cls, [operand.ssa for operand in operands], type_, properties)
        (result,) = self.insert(op).results
        return Val(self, result)

    def pooled(self, value: int | tuple[int, ...], type_: Any) -> SSAValue:
        """The function's one op for an integer constant: a scalar, a splat or a list of lanes."""
        key = value, type_.bitwidth if type(type_) is IntegerType else type_
        if (constant := self._pool.get(key)) is None:
            constant = self._pool[key] = self.hoist(self._constant_op(value, type_))
        return constant

    def _constant_op(self, value: int | tuple[int, ...], type_: Any) -> Operation:
        if type(type_) is IntegerType:
            return new_op(arith.ConstantOp, (), type_, _integer_value(value, type_.bitwidth))
        element: Any = type_.element_type
        lanes = value if isinstance(value, tuple) else (value,) * type_.element_count()
        if element.bitwidth == 1:
            # xDSL prints long lists of booleans in a form that MLIR rejects.
            packed = sum((bit & 1) << lane for lane, bit in enumerate(lanes))
            return llvm.BitcastOp(self.pooled(packed, int_type(len(lanes))), type_)
        size, modulus = element.bitwidth // 8, 1 << element.bitwidth
        data = b"".join((lane % modulus).to_bytes(size, "little") for lane in lanes)
        attribute = DenseIntOrFPElementsAttr(type_, BytesAttr(data))
        return arith.ConstantOp.create(result_types=[type_], properties={"value": attribute})

    def constant(self, value: int | float, type_: Any = i64) -> Val:
        element: Any = type_.element_type if type(type_) is VectorType else type_
        if type(element) is not IntegerType and element in (f32, f64):
            # Built from their bits: xDSL's text for floats does not keep every value.
            raw = struct.pack("<f" if element == f32 else "<d", value)
            if (key := (raw, type_)) not in self._pool:
                lanes = None if element is type_ else type_.element_count()
                bits = self.constant(
                    int.from_bytes(raw, "little"), shaped(int_type(8 * len(raw)), lanes)
                )
                self._pool[key] = self.hoist(llvm.BitcastOp(bits.ssa, type_))
            return Val(self, self._pool[key])
        value = _signed(int(value), element.bitwidth)
        return Val(self, type_, value) if element is type_ else Val(self, self.pooled(value, type_))

    def table(self, lanes: Sequence[int], width: int) -> Val:
        """A constant vector of integers."""
        return Val(self, self.pooled(tuple(lanes), shaped(int_type(width), len(lanes))))

    def index(self, value: Operand) -> Val:
        return value if isinstance(value, Val) else self.constant(value)

    def stack(self, size: int) -> Val:
        """Memory that lasts until the function returns, one piece per call of this method."""
        count = self.pooled(size, i32)
        return Val(self, self.hoist(llvm.AllocaOp(count, i8, alignment=64)))

    def intrinsic(self, name: str, operands: Sequence[Val], type_: Attribute) -> Val:
        return self.value(llvm.CallIntrinsicOp, operands, type_, _intrinsic(name, len(operands)))

    def call_intrinsic(self, name: str, *operands: Val) -> None:
        """Calls an LLVM intrinsic that has no result."""
        values = [value.ssa for value in operands]
        self.insert(new_op(llvm.CallIntrinsicOp, values, None, _intrinsic(name, len(values))))

    def copy(self, destination: Val, source: Val, size: Operand) -> None:
        self.call_intrinsic("memcpy", destination, source, self.index(size), self.constant(0, i1))

    def unlikely(self, condition: Val) -> Val:
        """The same condition, which LLVM is to expect to be false."""
        return condition if condition.known is not None else condition.intrinsic("expect", 0)

    def clear(self, destination: Val, size: Operand) -> None:
        self.call_intrinsic(
            "memset", destination, self.constant(0, i8), self.index(size), self.constant(0, i1)
        )

    @contextmanager
    def inside(self, block: Block) -> Iterator[list[Val]]:
        saved, self.block = self.block, block
        yield [Val(self, argument) for argument in block.args]
        self.block = saved

    def _yield(self, values: Sequence[Val]) -> None:
        self.insert(new_op(scf.YieldOp, [value.ssa for value in values]))

    def if_(
        self,
        condition: Val,
        then: Callable[[], Sequence[Val] | None],
        otherwise: Callable[[], Sequence[Val] | None] | None = None,
    ) -> Sequence[Val]:
        """Emits an `scf.if`, or only its live arm, and gives what the arms return."""
        if condition.known is not None:
            live = then if condition.known else otherwise
            return (live() if live else None) or ()
        regions, values = [Region(), Region()], ()
        for region, arm in zip(regions, (then, otherwise), strict=True):
            if arm:
                region.add_block(Block())
                with self.inside(region.block):
                    self._yield(values := arm() or ())
        types = [value.type for value in values]
        op = new_op(scf.IfOp, [condition.ssa], types, None, regions)
        return [Val(self, result) for result in self.insert(op).results]

    def for_(
        self,
        start: Operand,
        stop: Operand,
        step: Operand,
        body: Callable[..., Sequence[Val] | None],
        initial: Sequence[Val] = (),
        *,
        plain: bool = False,
    ) -> Sequence[Val]:
        """Emits an `scf.for`. `body` takes the counter and carried values, and returns those.

        LLVM neither unrolls nor vectorises a `plain` loop.
        """
        bounds = [self.index(bound) for bound in (start, stop, step)]
        first, end, stride = (bound.known for bound in bounds)
        if first is not None and end is not None and stride and end - first <= stride:
            return (body(bounds[0], *initial) or ()) if first < end else initial
        types = [value.type for value in initial]
        block = Block(arg_types=[bounds[0].type, *types])
        with self.inside(block) as arguments:
            self._yield(body(*arguments) or ())
        operands = [value.ssa for value in (*bounds, *initial)]
        op = new_op(scf.ForOp, operands, types, None, [Region(block)])
        if plain:
            op.attributes["loop_annotation"] = upstream.LeaveLoopAttr()
        return [Val(self, result) for result in self.insert(op).results]

    def while_(
        self,
        test: Callable[..., tuple[Val, Sequence[Val]]],
        body: Callable[..., Sequence[Val] | None],
        initial: Sequence[Val] = (),
    ) -> Sequence[Val]:
        """Emits an `scf.while`. `test` returns the condition and the values for `body`."""
        before = Block(arg_types=[value.type for value in initial])
        with self.inside(before) as arguments:
            condition, passed = test(*arguments)
            self.insert(new_op(scf.ConditionOp, [value.ssa for value in (condition, *passed)]))
        types = [value.type for value in passed]
        after = Block(arg_types=types)
        with self.inside(after) as arguments:
            self._yield(body(*arguments) or ())
        regions = [Region(before), Region(after)]
        op = new_op(scf.WhileOp, [value.ssa for value in initial], types, None, regions)
        return [Val(self, result) for result in self.insert(op).results]


def address_of(pointer: Val) -> Val:
    return pointer.builder.value(llvm.PtrToIntOp, [pointer], i64)


def pointer_to(address: Val) -> Val:
    return address.builder.value(llvm.IntToPtrOp, [address], POINTER)


def concatenate(vectors: Sequence[Val]) -> Val:
    """Joins equal vectors, whose number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    low, high = concatenate(vectors[:half]), concatenate(vectors[half:])
    assert low.lanes
    return low.shuffle(range(2 * low.lanes), high)
