"""Checking a launch's arguments against a kernel's parameters, and packing them.

`lowering.abi.arguments` has the layout. Packers look up their places in it once, for speed.
"""

import struct
from array import ArrayType
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.errors import ArgumentMismatch, CompileError, InvalidType, InvalidVal, Position
from pypto_mlir.frontend.scalars import fold_conversion
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import messages
from pypto_mlir.lowering.abi.arguments import (
    BufferArgument,
    ScalarArgument,
    Slot,
    StructArgument,
    TensorArgument,
    dynamic_axes,
)
from pypto_mlir.runtime.host import float_environment
from pypto_mlir.runtime.launch.arrays import NUMPY_DATA, Array, as_array
from pypto_mlir.runtime.launch.tensors import (
    checked_address,
    fractal_padding,
    is_tensor,
    torch_types,
)

Words: TypeAlias = "ArrayType[int]"
"""A packed launch, or a part of one, as unsigned words."""

Packer = Callable[[Any, Words, list[Any]], None]
"""A function that checks an argument, and writes it into its slot of a zeroed launch.

It adds what must outlive the launch to the list. Its errors complete "argument 'x' ...".
"""

_WORD_MASK = (1 << 64) - 1
_MAX_REMEMBERED = 256
_UNSIGNED_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_ABSENT = object()
_FP32, _LARGEST_FP32 = DataType.FP32, float(np.finfo(np.float32).max)
_FLOAT, _FLOAT_BITS = struct.Struct("f"), struct.Struct("I")

HOST_DTYPES = {
    DataType.FP16: ("float16",),
    DataType.BF16: ("bfloat16",),
    DataType.FP32: ("float32",),
    DataType.FP64: ("float64",),
    DataType.INT8: ("int8",),
    DataType.INT16: ("int16",),
    DataType.INT32: ("int32",),
    DataType.INT64: ("int64",),
    DataType.UINT8: ("uint8",),
    DataType.UINT64: ("uint64", "int64"),
    DataType.BOOL: ("bool",),
    DataType.HF8: ("uint8",),
}
"""The dtypes that an array may have for each dtype of a tensor. For others, only widths count."""

FLOAT8_DTYPES = {
    DataType.FP8E4M3FN: "float8_e4m3fn",
    DataType.FP8E5M2: "float8_e5m2",
    DataType.FP8E8M0: "float8_e8m0fnu",
}
"""The host dtype of each 8-bit float. Raw bytes will do too, but no other 8-bit float."""


def about_argument(error: CompileError, name: str, position: Position | None) -> CompileError:
    """The error of a packer or a check, with the name and position of its parameter."""
    return type(error)(messages.BAD_ARGUMENT.format(name=name, problem=error.message), position)


def logical_shape(shape: tuple[int, ...], dtype: DataType) -> tuple[int, ...]:
    """An array's shape in elements. Those of 4 bits arrive two to a byte along the last axis."""
    return (*shape[:-1], 2 * shape[-1]) if dtype.width < 8 and shape else shape


def check_shape(expected: pl.Extents, shape: Sequence[int]) -> None:
    if len(shape) != len(expected):
        problem = f"rank {len(shape)}"
    elif any(e is not None and e != extent for e, extent in zip(expected, shape, strict=True)):
        problem = "a mismatched extent"
    elif any(extent <= 0 for extent in shape):
        raise ArgumentMismatch(
            messages.BAD_SHAPE.format(shape=list(shape), problem=messages.EMPTY_AXIS)
        )
    else:
        return
    wanted = ", ".join("DYNAMIC" if extent is None else str(extent) for extent in expected)
    raise ArgumentMismatch(
        f"has {problem}: its shape is {list(shape)}, but the kernel expects [{wanted}] "
        f"(rank {len(expected)})"
    )


def _check_access(array: Array, written: bool) -> None:
    if not array.contiguous:
        raise ArgumentMismatch("is not contiguous; pass .contiguous() or np.ascontiguousarray(...)")
    if written and array.is_copy:
        raise ArgumentMismatch(
            "is copied by its DLPack export, so what the kernel writes to it would be lost; pass "
            "an array that shares its memory"
        )
    if written and not array.writable:
        raise ArgumentMismatch("is read-only, but the kernel writes to it; pass a writable array")


def _check_dtype(array: Array, dtype: DataType) -> None:
    names, float8 = HOST_DTYPES.get(dtype), FLOAT8_DTYPES.get(dtype)
    if float8 and array.dtype.startswith("float8_") and array.dtype != float8:
        wanted = f"{float8}; convert it, or view it as uint8 to pass its bits"
    elif array.item_size != dtype.size or (names and array.dtype not in names):
        wanted = names[0] if names else f"any {8 * dtype.size}-bit dtype"
    else:
        return
    raise InvalidType(f"has a dtype mismatch: it is {array.dtype}, but {dtype!r} takes {wanted}")


def address_word(slot: Slot) -> int | None:
    """The index of an array's address among the words of a launch; None for other arguments."""
    match slot.argument_in(abi.ORIGIN):
        case BufferArgument() as buffer:
            return buffer.address.word
        case TensorArgument() as tensor:
            return tensor.buffer.address.word
    return None


def _array_packer(slot: Slot, describe: Callable[[Array, Any], None]) -> Packer:
    """The packer of a tensor or a pointer.

    `describe` checks an array, and fills in its record but for the address. It is asked once for
    each form of array, which is all that it may look at.
    """
    known: dict[Any, Words] = {}
    start, address_at = abi.ORIGIN.at(slot.offset), address_word(slot)
    span = slice(start.word, start.at(slot.size).word)
    assert address_at is not None

    def pack(value: Any, words: Words, owners: list[Any]) -> None:
        if type(value) is np.ndarray:
            form = (value.dtype, value.shape, value.flags.num)
            if record := known.get(form):
                words[span] = record
                words[address_at] = NUMPY_DATA[id(value) >> 3]
                return
        elif type(value) in torch_types:
            address = checked_address(value)
            form = (value.dtype, value.shape, value.is_contiguous(), fractal_padding(value))
            if record := known.get(form):
                words[span] = record
                words[address_at] = address
                return
        elif value is None:
            return
        else:
            form = None
        given = as_array(value)
        describe(given, slot.argument_in(abi.HostPointer(memoryview(words))))
        if len(known) >= _MAX_REMEMBERED:
            known.clear()
        if form:
            known[form] = words[span]
        words[address_at] = given.address
        owners.append(given.owner)

    return pack


def _pointer_packer(slot: Slot, written: bool) -> Packer:
    def describe(array: Array, buffer: BufferArgument) -> None:
        _check_access(array, written)
        buffer.size.store(array.size)

    return _array_packer(slot, describe)


def _tensor_packer(type_: pl.TensorType, slot: Slot, written: bool) -> Packer:
    expected, dtype, axes = type_.shape, type_.dtype, dynamic_axes(type_)

    def describe(array: Array, tensor: TensorArgument) -> None:
        shape = array.shape if type_.data.counts_bytes else logical_shape(array.shape, dtype)
        check_shape(expected, shape)
        _check_dtype(array, dtype)
        _check_access(array, written)
        tensor.buffer.size.store(array.size)
        for index, axis in enumerate(axes):
            tensor.extents[index].store(shape[axis])

    return _array_packer(slot, describe)


def _float_bits(value: float, dtype: DataType) -> int:
    if dtype is _FP32 and -_LARGEST_FP32 <= value <= _LARGEST_FP32:
        return _FLOAT_BITS.unpack(_FLOAT.pack(value))[0]
    rounded = fold_conversion(value, dtype).value
    if dtype is DataType.FP16:
        return int.from_bytes(struct.pack("<e", rounded), "little")
    return int.from_bytes(struct.pack("<f", rounded), "little") >> (32 - dtype.width)


def _scalar_packer(dtype: DataType, word: int) -> Packer:
    if is_float := dtype.is_float():
        noun, classes = "a float", (float, np.floating)
    elif dtype is DataType.BOOL:
        noun, classes = "a bool", (bool, np.bool_)
    else:
        noun, classes = "an int", (int, np.integer, np.bool_)

    def pack(value: Any, words: Words, owners: list[Any]) -> None:
        if not isinstance(value, classes):
            raise InvalidType(
                f"must be {noun} for a scalar of {dtype.keyword}, not {type(value).__name__}"
            )
        words[word] = _float_bits(float(value), dtype) if is_float else int(value) & _WORD_MASK

    return pack


def _item_encoder(field: pl.Field) -> Callable[[Any], int]:
    """A function from a number to its bits in a struct's field."""
    dtype, mask = field.dtype, (1 << (8 * field.dtype.size)) - 1
    is_float, is_bool = dtype.is_float(), dtype is DataType.BOOL
    kinds = (int, np.integer, np.bool_, *((float, np.floating) if is_float else ()))

    def encode(item: Any) -> int:
        if not isinstance(item, kinds):
            raise InvalidType(f"has a {type(item).__name__} in the {dtype} field '{field.name}'")
        if is_float:
            return _float_bits(float(item), dtype) & mask
        return bool(item) if is_bool else int(item) & mask

    return encode


def _struct_layout(spec: pl.StructSpec) -> struct.Struct:
    """The format that takes the bits of each item of each field, and puts them at their offsets."""
    codes, end = "=", 0
    for field in spec.fields:
        start = spec.offsets[field.name]
        codes += f"{start - end}x{field.length or 1}{_UNSIGNED_CODES[field.dtype.size]}"
        end = start + field.size
    return struct.Struct(codes)


def _struct_packer(spec: pl.StructSpec, offset: int) -> Packer:
    layout = _struct_layout(spec)
    encoders = [(field, _item_encoder(field)) for field in spec.fields]

    def items_of(field: pl.Field, items: Any) -> Any:
        if is_tensor(items):
            checked_address(items)
        items = items.tolist() if hasattr(items, "tolist") else items
        if not isinstance(items, Sequence) or isinstance(items, str):
            raise InvalidType(
                f"needs a sequence in the field '{field.name}', not {type(items).__name__}"
            )
        if len(items) != field.length:
            raise InvalidVal(
                f"has {len(items)} elements in '{field.name}', but its length is {field.length}"
            )
        return items

    def pack(value: Any, words: Words, owners: list[Any]) -> None:
        bits: list[int] = []
        for field, encode in encoders:
            if (item := getattr(value, field.name, _ABSENT)) is _ABSENT:
                raise InvalidType(f"must be an instance of {spec.name}, not {type(value).__name__}")
            if field.length is None:
                bits.append(encode(item))
            else:
                bits += map(encode, items_of(field, item))
        layout.pack_into(words, offset, *bits)

    return pack


def _rounding_by_default(pack: Packer) -> Packer:
    """Makes the bits of floats independent of the calling thread's floating-point mode."""

    def guarded(value: Any, words: Words, owners: list[Any]) -> None:
        if float_environment.is_default():
            pack(value, words, owners)
        else:
            float_environment.in_default_environment(lambda: pack(value, words, owners))

    return guarded


def packer_for(type_: Attribute, slot: Slot, written: bool) -> Packer:
    """The packer of a parameter. `written` says whether the kernel may write to it."""
    match slot.argument_in(abi.ORIGIN):
        case ScalarArgument() as scalar:
            dtype = scalar_dtype(type_)
            assert dtype is not None
            pack = _scalar_packer(dtype, scalar.bits.word)
            return _rounding_by_default(pack) if dtype.is_float() else pack
        case BufferArgument():
            return _pointer_packer(slot, written)
        case TensorArgument():
            assert isinstance(type_, pl.TensorType)
            return _tensor_packer(type_, slot, written)
        case StructArgument() as tiling:
            assert isinstance(type_, pl.StructType)
            return _rounding_by_default(_struct_packer(type_.data, tiling.data.ptr.offset))
