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
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pypto_mlir.dialects import upstream
from pypto_mlir.dialects.construction import (
    insert,
    integer_array,
    integer_attribute,
    new_block,
    new_region,
    new_result,
    unverified,
)
from pypto_mlir.lowering.emit.construction import new_draft, new_op

POINTER = llvm.LLVMPointerType()

_MAY_WRAP = IntegerAttr(0, i32)
_FAR = 1 << 26
"""The sum of two offsets below this fits the constant index of an `llvm.getelementptr`."""
_ALIGNED_BYTES: dict[str, Attribute] = {"alignment": IntegerAttr(64, i64), "elem_type": i8}

Operand: TypeAlias = Union["Val", int, float]
OpClass: TypeAlias = type[Operation]


@cache
def int_type(width: int) -> IntegerType:
    return {1: i1, 8: i8, 32: i32, 64: i64}.get(width) or IntegerType(width)


_vector_types: dict[tuple[int | str, int], Attribute] = {}


def shaped(element: Any, lanes: int | None) -> Attribute:
    """A vector of `lanes` elements, or for None the element itself."""
    if lanes is None:
        return element
    # Hashing a type would take longer than making an op.
    key = element.width.data if type(element) is IntegerType else element.name, lanes
    return _vector_types.get(key) or _vector_types.setdefault(key, VectorType(element, [lanes]))


def size_of(type_: Any) -> int:
    """The bytes of a scalar or a vector."""
    if isinstance(type_, VectorType):
        return type_.element_count() * size_of(type_.element_type)
    return type_.bitwidth // 8


@lru_cache(maxsize=4096)
def _byte_step(offset: int) -> dict[str, Attribute]:
    return {
        "elem_type": i8,
        "noWrapFlags": _MAY_WRAP,
        "rawConstantIndices": integer_array(i32, [offset]),
    }


@cache
def _alignment(alignment: int) -> dict[str, Attribute]:
    return {"alignment": IntegerAttr(alignment, i64)}


@lru_cache(maxsize=4096)
def _integer_value(value: int, width: int) -> dict[str, Attribute]:
    return {"value": integer_attribute(value, int_type(width))}


@cache
def _predicate(cls: Any, name: str) -> dict[str, Attribute]:
    return cls.predicate_named(name)


@cache
def call_properties(arguments: int) -> dict[str, Attribute]:
    """What any call with that many arguments has, besides its callee."""
    return {
        "operandSegmentSizes": integer_array(i32, [arguments, 0]),
        "op_bundle_sizes": integer_array(i32, []),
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
        type_ = given._type if known is None else given
        self.type: Attribute = type_
        self.known = known
        """The signed value of a constant integer scalar."""
        self.element: Any = type_
        self.lanes: int | None = None
        if type(type_) is VectorType:
            self.element, self.lanes = type_.element_type, type_.shape.data[0].data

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
        if (
            other.known is not None
            and unit is not None
            and other.known == _signed(unit, self.width)
        ):
            return self
        if self.lanes != other.lanes:
            return other.like(self).apply(cls, other)
        return self.builder.value(cls, (self, other), self.type)

    def _commutative(
        self, cls: OpClass, other: Operand, fold: Callable[[int, int], int], unit: int
    ) -> "Val":
        if self.known is None:
            return self._integer(cls, other, fold, unit)
        return self.like(other)._integer(cls, self, fold, unit)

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
        result_type = shaped(i1, other.lanes) if other.lanes else i1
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
        if type_ is self.type or type_ == self.type:
            return self
        return self.builder.value(llvm.BitcastOp, [self], type_)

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
        mask = integer_array(i64, indices)
        operands = [self, self if other is None else self.like(other)]
        type_ = shaped(self.element, len(indices))
        return self.builder.value(vector.ShuffleOp, operands, type_, {"mask": mask})

    def lane(self, index: int) -> "Val":
        position = {"static_position": integer_array(i64, [index])}
        return self.builder.value(vector.ExtractOp, [self], self.element, position)

    def intrinsic(self, name: str, *others: Operand) -> "Val":
        """Calls an LLVM intrinsic whose result has this value's type."""
        return self.builder.intrinsic(name, [self, *map(self.like, others)], self.type)

    def at(self, offset: Operand) -> "Val":
        """This pointer, moved by a number of bytes."""
        known = offset.known if isinstance(offset, Val) else int(offset)
        if known is not None and abs(known) < _FAR:
            return self._moved(_Displaced, known) if known else self
        operands = self, self.builder.index(offset)
        return self.builder.value(llvm.GEPOp, operands, POINTER, _byte_step(llvm.GEP_USE_SSA_VAL))

    def _moved(self, cls: "type[_Displaced]", offset: int) -> "Val":
        return cls(self, offset)

    def to_pointer_slot(self) -> "Val":
        """This pointer, with a `load` that gives a pointer unless it is told otherwise."""
        return self._moved(_PointerSlot, 0)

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
        self.builder.draft(llvm.StoreOp, (self.builder.index(value), self), _alignment(alignment))


class _Displaced(Val):
    """A pointer plus a constant. It gets an op only where it is used, so a chain takes one."""

    __slots__ = ("_base", "_latest", "_offset")

    def __init__(self, base: Val, offset: int) -> None:
        self.builder, self.type, self.element = base.builder, POINTER, POINTER
        self._ssa = self.known = self.lanes = None
        self._base, self._offset = base, offset
        self._latest: Any = None

    @property
    def ssa(self) -> SSAValue:
        if not self._offset:
            return self._base.ssa
        if self._latest is None or self._latest.op.parent is not self.builder.block:
            step = _byte_step(self._offset)
            self._latest = self.builder.value(llvm.GEPOp, (self._base,), POINTER, step).ssa
        return self._latest

    def _moved(self, cls: "type[_Displaced]", offset: int) -> Val:
        total = self._offset + offset
        return cls(self._base, total) if abs(total) < 2 * _FAR else cls(self, offset)


class _PointerSlot(_Displaced):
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
        self._scalars: dict[tuple[int | float, int], Val] = {}
        """The integer constants, by their value and the identity of their type."""
        self._last_hoisted: Operation | None = None

    def insert(self, op: Any) -> Any:
        op.location = self.location
        insert(op, self.block)
        return op

    def hoist(self, op: Operation) -> SSAValue:
        """Inserts an op at the top of the function, where it dominates everything."""
        last, self._last_hoisted = self._last_hoisted, op
        insert(op, self.entry, last.next_op if last else self.entry.first_op)
        (result,) = op.results
        return result

    def draft(
        self,
        cls: OpClass,
        operands: Sequence[Val],
        properties: Mapping[str, Attribute] | None = None,
    ) -> Any:
        """Appends an op with no results or regions yet. `properties` must never change."""
        values = [operand._ssa or operand.ssa for operand in operands]
        op = new_draft(cls, values, properties, self.location)
        insert(op, self.block)
        return op

    def value(
        self,
        cls: OpClass,
        operands: Sequence[Val],
        type_: Attribute,
        properties: Mapping[str, Attribute] | None = None,
    ) -> Val:
        op = self.draft(cls, operands, properties)
        op.results = (result := new_result(type_, op, 0),)
        return Val(self, result)

    def pooled(self, value: int | tuple[int, ...], type_: Any) -> SSAValue:
        """The function's one op for an integer constant: a scalar, a splat or a list of lanes."""
        key = value, type_.width.data if type(type_) is IntegerType else type_
        if (constant := self._pool.get(key)) is None:
            constant = self._pool[key] = self.hoist(self._constant_op(value, type_))
        return constant

    def _constant_op(self, value: int | tuple[int, ...], type_: Any) -> Operation:
        if type(type_) is IntegerType:
            op = new_draft(
                arith.ConstantOp, [], _integer_value(value, type_.width.data), UNKNOWN_LOC
            )
            op.results = (new_result(type_, op, 0),)
            return op
        element: Any = type_.element_type
        lanes = value if isinstance(value, tuple) else (value,) * type_.element_count()
        if element.bitwidth == 1:
            # xDSL prints long lists of booleans in a form that MLIR rejects.
            packed = sum((bit & 1) << lane for lane, bit in enumerate(lanes))
            return new_op(llvm.BitcastOp, [self.pooled(packed, int_type(len(lanes)))], type_)
        size, modulus = element.bitwidth // 8, 1 << element.bitwidth
        if isinstance(value, tuple):
            data = b"".join([(lane % modulus).to_bytes(size, "little") for lane in lanes])
        else:
            data = (value % modulus).to_bytes(size, "little") * len(lanes)
        elements = unverified(BytesAttr, data=data)
        attribute = unverified(DenseIntOrFPElementsAttr, type=type_, data=elements)
        return new_op(arith.ConstantOp, (), type_, {"value": attribute})

    def constant(self, value: int | float, type_: Any = i64) -> Val:
        if type(type_) is IntegerType:
            if (known := self._scalars.get(key := (value, id(type_)))) is None:
                signed = _signed(int(value), type_.width.data)
                known = self._scalars[key] = Val(self, type_, signed)
            return known
        element: Any = type_.element_type if type(type_) is VectorType else type_
        if type(element) is not IntegerType and element in (f32, f64):
            # Built from their bits: xDSL's text for floats does not keep every value.
            raw = struct.pack("<f" if element == f32 else "<d", value)
            if (key := (raw, type_)) not in self._pool:
                lanes = None if element is type_ else type_.element_count()
                bits = self.constant(
                    int.from_bytes(raw, "little"), shaped(int_type(8 * len(raw)), lanes)
                )
                self._pool[key] = self.hoist(new_op(llvm.BitcastOp, [bits.ssa], type_))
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
        return Val(self, self.hoist(new_op(llvm.AllocaOp, [count], POINTER, _ALIGNED_BYTES)))

    def intrinsic(self, name: str, operands: Sequence[Val], type_: Attribute) -> Val:
        return self.value(llvm.CallIntrinsicOp, operands, type_, _intrinsic(name, len(operands)))

    def call_intrinsic(self, name: str, *operands: Val) -> None:
        """Calls an LLVM intrinsic that has no result."""
        self.draft(llvm.CallIntrinsicOp, operands, _intrinsic(name, len(operands)))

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

    def _fill(
        self, types: Sequence[Attribute], body: Callable[..., Sequence[Val] | None]
    ) -> tuple[Block, Sequence[Val]]:
        """A new block that yields what `body` returns for its arguments, and those values."""
        saved, block = self.block, new_block(types)
        self.block = block
        values = body(*[Val(self, argument) for argument in block.args]) or ()
        self.draft(scf.YieldOp, values)
        self.block = saved
        return block, values

    def _region_op(
        self,
        cls: OpClass,
        operands: Sequence[Val],
        blocks: Sequence[Block | None],
        like: Sequence[Val],
    ) -> list[Val]:
        """Appends an op with a region for each block, and results of the types of `like`."""
        op = self.draft(cls, operands)
        op.regions = tuple(map(new_region, blocks))
        for region in op.regions:
            region.parent = op
        op.results = tuple([new_result(value.type, op, n) for n, value in enumerate(like)])
        return [Val(self, result) for result in op.results]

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
        first, values = self._fill((), then) if then else (None, ())
        second, values = self._fill((), otherwise) if otherwise else (None, values)
        return self._region_op(scf.IfOp, (condition,), (first, second), values)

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
        block, _ = self._fill([value.type for value in (bounds[0], *initial)], body)
        results = self._region_op(scf.ForOp, (*bounds, *initial), (block,), initial)
        if plain:
            loop: Any = self.block.last_op
            loop.attributes["loop_annotation"] = upstream.LeaveLoopAttr()
        return results

    def while_(
        self,
        test: Callable[..., tuple[Val, Sequence[Val]]],
        body: Callable[..., Sequence[Val] | None],
        initial: Sequence[Val] = (),
    ) -> Sequence[Val]:
        """Emits an `scf.while`. `test` returns the condition and the values for `body`."""
        before = new_block([value.type for value in initial])
        with self.inside(before) as arguments:
            condition, passed = test(*arguments)
            self.draft(scf.ConditionOp, (condition, *passed))
        after, _ = self._fill([value.type for value in passed], body)
        return self._region_op(scf.WhileOp, initial, (before, after), passed)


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
