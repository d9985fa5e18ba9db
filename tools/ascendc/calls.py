"""The register-level calls of Ascend C: for each overload, its C++ signature and its `vf` ops."""

from collections.abc import Iterator
from typing import NamedTuple

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import (
    F8,
    F16_F32,
    FLOATS,
    SCALAR_TYPES,
    X8,
    X16,
    X32,
    DataType,
    integer,
)

INT = (*X8, *X16, *X32)
NUM = (*INT, *FLOATS)
STORABLE = (*NUM, *F8, DataType.HF8)

_C_NAMES = {
    DataType.FP8E4M3FN: "fp8_e4m3fn_t",
    DataType.FP8E5M2: "fp8_e5m2_t",
    DataType.FP8E8M0: "fp8_e8m0_t",
}


def c_name(dtype: DataType) -> str:
    return _C_NAMES.get(dtype) or dtype.to_c_type_string()


class Value(NamedTuple):
    """A parameter of the C++ function, and the IR value of the same name."""

    name: str
    c_type: str
    ir_type: str
    passed: str = ""
    """What a scalar becomes on its way to the IR, in C++. By default, itself."""
    passed_type: str = ""
    spacing: int = 0
    """For a mask, the bytes of each lane, or 0 if each bit counts."""

    @property
    def is_register(self) -> bool:
        return self.ir_type.startswith(("!vf.reg", "!vf.mask"))

    @property
    def is_mask(self) -> bool:
        return self.ir_type.startswith("!vf.mask")


class Call(NamedTuple):
    """One overload. In C++ the results come first, by reference, and then the operands."""

    name: str
    results: tuple[Value, ...]
    operands: tuple[Value, ...]
    body: str
    """IR that defines the results. It may use `%zero`, an `i64`, and the tile `%slot0`."""
    assigns: bool = True
    returns: bool = True
    """Whether there is a form that returns the result instead."""
    accumulates: bool = False
    """Whether the result's old value is an operand too, `%old`."""


def _register(name: str, dtype: DataType) -> Value:
    return Value(name, f"vector_{c_name(dtype)}", str(vf.RegType(dtype)))


def _mask(name: str, spacing: int = 0) -> Value:
    return Value(name, "vector_bool", str(vf.mask_type(spacing)), spacing=spacing)


def _scalar(name: str, dtype: DataType) -> Value:
    return Value(name, c_name(dtype), str(SCALAR_TYPES.get(dtype, "i8")))


def _one_op(name: str, op: str, result: Value, *operands: Value) -> Call:
    uses = ", ".join(f"%{operand.name}" for operand in operands)
    return Call(name, (result,), operands, f"%{result.name} = {op} {uses} : {result.ir_type}")


def _lanewise(name: str, op: str, dtype: DataType, *sources: Value) -> Call:
    return _one_op(name, op, _register("dst", dtype), *sources, _mask("mask", dtype.size))


def _pair(dtype: DataType) -> tuple[Value, Value]:
    return _register("src0", dtype), _register("src1", dtype)


def _pattern_choice(mask_type: str) -> str:
    """IR that picks a mask pattern, through memory: LLVM would select between masks bit by bit."""
    arms = (
        f"""
        %number{pattern.value} = arith.constant {pattern.value} : i32
        %chosen{pattern.value} = arith.cmpi eq, %pattern, %number{pattern.value} : i32
        scf.if %chosen{pattern.value} {{
          %mask = vf.create_mask pattern({pattern.name.lower()}) : {mask_type}
          vf.store_mask %slot0, %zero, %mask
        }}
        """
        for pattern in vf.MaskPattern
    )
    return f"{''.join(arms)}%dst = vf.load_mask %slot0, %zero : {mask_type}"


def _masks() -> Iterator[Call]:
    for spacing in (1, 2, 4):
        dst, suffix = _mask("dst", spacing), f"b{8 * spacing}"
        body = _pattern_choice(dst.ir_type)
        operand = Value("pattern", "pypto_asc_pattern", "i32")
        for name in (f"asc_create_mask_{suffix}", f"pset_{suffix}"):
            yield Call(name, (dst,), (operand,), body, assigns=False)
        taken = f"take_lanes(value, {vf.REGISTER_BYTES // spacing})"
        count = Value("value", "uint32_t&", "i32", taken, "uint32_t")
        update = _one_op(f"asc_update_mask_{suffix}", "vf.update_mask", dst, count)
        yield update._replace(assigns=False)


def _memory(dtype: DataType) -> Iterator[Call]:
    element, pointer = c_name(dtype), str(vf.PtrType(dtype))
    dst, src, mask = _register("dst", dtype), _register("src", dtype), _mask("mask", dtype.size)
    for offsets in ((), (Value("offset", "int32_t", "i64", passed_type="int64_t"),)):
        step, offset = ("offset", "%offset") if offsets else ("0", "%zero")
        checked = f"load_address(src, {step}, {dtype.size}, &dst, site)"
        source = Value("src", f"const {element}*", pointer, checked, "int64_t")
        body = f"%dst = vf.load_align %src, {offset} : {dst.ir_type}"
        yield Call("asc_loadalign", (dst,), (source, *offsets), body)
        checked = f"store_address(dst, {step}, {dtype.size}, &src, mask.bytes, site)"
        target = Value("dst", f"{element}*", pointer, checked, "int64_t")
        body = f"vf.store_align %dst, {offset}, %src, %mask"
        yield Call("asc_storealign", (), (target, src, *offsets, mask), body, returns=False)


def _fills(dtype: DataType) -> Iterator[Call]:
    dst, value = _register("dst", dtype), _scalar("value", dtype)
    for masks in ((), (_mask("mask", dtype.size),)):
        call = _one_op("asc_duplicate_scalar", "vf.full", dst, value, *masks)
        if dtype not in SCALAR_TYPES:  # The IR has no scalars of 8-bit floats.
            raw = _one_op("", "vf.full", _register("raw", DataType.UINT8), value, *masks)
            call = call._replace(body=f"{raw.body}\n%dst = vf.bit_cast %raw : {dst.ir_type}")
        yield call


def _histograms() -> Iterator[Call]:
    dst = _register("dst", DataType.UINT16)
    operands = (_register("src", DataType.UINT8), _mask("mask", 1))
    for name, kind in (("frequency", "frequency"), ("cumulative", "accumulate")):
        for half in ("bin0", "bin1"):
            options = f"bin_type({half}) hist_type({kind})"
            body = f"%dst = vf.histograms %old, %src, %mask {options} : {dst.ir_type}"
            call = Call(f"asc_{name}_histogram_{half}", (dst,), operands, body)
            yield call._replace(returns=False, accumulates=True)


def _logic() -> Iterator[Call]:
    for word, dtypes in (("and", NUM), ("or", NUM), ("xor", INT)):
        name = f"asc_{word}"
        yield from (_lanewise(name, f"vf.{word}", dtype, *_pair(dtype)) for dtype in dtypes)
        yield _one_op(name, f"vf.mask_{word}", *map(_mask, ("dst", "src0", "src1", "mask")))
    for dtype in (*INT, *F16_F32):
        yield _lanewise("asc_not", "vf.not", dtype, _register("src", dtype))
    yield _one_op("asc_not", "vf.mask_not", *map(_mask, ("dst", "src", "mask")))
    count = Value("shift", "int16_t", "i64", passed_type="int64_t")
    for side in ("left", "right"):
        for dtype in INT:
            name, op, src = f"asc_shift{side}", f"vf.shift_{side}", _register("src", dtype)
            counts = _register("shift", integer(dtype.width, signed=True))
            yield _lanewise(name, op, dtype, src, counts)
            yield _lanewise(f"{name}_scalar", op, dtype, src, count)


def _arithmetic() -> Iterator[Call]:
    for dtype in (*(dtype for dtype in INT if dtype.is_signed()), *F16_F32):
        yield _lanewise("asc_abs", "vf.abs", dtype, _register("src", dtype))
    yield from (_lanewise("asc_add", "vf.add", dtype, *_pair(dtype)) for dtype in NUM)
    for dtype in X32:
        carry, dst = _mask("carry", 4), _register("dst", dtype)
        body = (
            f"%none = vf.create_mask pattern(allf) : {carry.ir_type}\n"
            f"%carry, %dst = vf.addc %src0, %src1, %none, %mask : {carry.ir_type}, {dst.ir_type}"
        )
        yield Call("asc_add", (carry, dst), (*_pair(dtype), _mask("mask", 4)), body, returns=False)


def _compares(dtype: DataType) -> Iterator[Call]:
    dst, mask = _mask("dst", dtype.size), _mask("mask", dtype.size)
    with_scalar = (_register("src", dtype), _scalar("value", dtype))
    for word in ("eq", "ne", "lt", "le", "gt", "ge"):
        yield _one_op(f"asc_{word}", f"vf.{word}", dst, *_pair(dtype), mask)
        yield _one_op(f"asc_{word}_scalar", f"vf.{word}", dst, *with_scalar, mask)


def _calls() -> Iterator[Call]:
    yield from (*_masks(), *_histograms(), *_logic(), *_arithmetic())
    for dtype in STORABLE:
        yield from (*_memory(dtype), *_fills(dtype))
    for dtype in NUM:
        yield from _compares(dtype)


CALLS = {f"pypto_vf_{call.name}_{number}": call for number, call in enumerate(_calls())}
"""Every overload, by the symbol of the native function that does its work."""
