"""Globals, C strings and calls into libc, for the code that an object has around its kernels."""

import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.driver import sites_of
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext
from pypto_mlir.lowering.target import Target

_STREAM_SYMBOL = "__{}p" if sys.platform == "darwin" else "{}"


class ObjectContext(ModuleContext):
    """The module of an object. It continues a lowered one, whose functions become internal."""

    def __init__(self, lowered: ModuleOp, target: Target) -> None:
        super().__init__(target)
        self.kernel_sites = sites_of(lowered)
        self.globals: dict[Any, llvm.GlobalOp] = {}
        for function in list(lowered.ops):
            function.detach()
            if isinstance(function, llvm.GlobalOp):
                self.tables[function.sym_name.data] = function
                continue
            assert isinstance(function, llvm.FuncOp)
            if function.body.blocks:
                function.linkage = llvm.LinkageAttr("internal")
            self.functions[function.sym_name.data] = function

    def define_c_function(
        self,
        name: str,
        parameters: Sequence[Attribute],
        result: Attribute | None = None,
        **options: Any,
    ) -> tuple[FunctionContext, list[Val]]:
        """Adds a function that C calls. Unlike one from `define`, it takes no core."""
        entry = Block(arg_types=[POINTER, *parameters])
        cx = FunctionContext(self, entry)
        entry.erase_arg(entry.args[0])
        del cx.core
        self.declare(name, parameters, result, body=entry, **options)
        return cx, [Val(cx, parameter) for parameter in entry.args]

    def finished(self) -> ModuleOp:
        ops: list[Operation] = [*self.tables.values(), *self.globals.values()]
        return ModuleOp([*ops, *self.functions.values()])


def object_of(cx: FunctionContext) -> ObjectContext:
    assert isinstance(cx.module, ObjectContext)
    return cx.module


def _global(cx: FunctionContext, key: Any, make: Callable[[str], llvm.GlobalOp]) -> Val:
    known = object_of(cx).globals
    if key not in known:
        known[key] = make(f"pypto.data.{len(known)}")
    return cx.function_pointer(known[key].sym_name.data)


def variable(cx: FunctionContext, name: str, size: int, *, per_thread: bool = False) -> Val:
    """A global variable of `size` bytes, which start as zeros."""

    def make(symbol: str) -> llvm.GlobalOp:
        type_ = llvm.LLVMArrayType(size, i8)
        zeros = llvm.ZeroOp.create(result_types=[type_])
        body = Region(Block([zeros, llvm.ReturnOp(zeros.res)]))
        return llvm.GlobalOp(
            type_, symbol, "internal", thread_local_=per_thread, alignment=8, body=body
        )

    return _global(cx, name, make)


def word_variables(cx: FunctionContext, name: str, count: int) -> abi.Items[Val]:
    """A global array of words, which start as zeros."""
    array = abi.Array(abi.Word(), count)
    return array.view(variable(cx, name, array.size))


def words(cx: FunctionContext, values: Sequence[int]) -> abi.Items[Val]:
    """A constant array of words."""

    def make(symbol: str) -> llvm.GlobalOp:
        data = BytesAttr(struct.pack(f"={len(values)}q", *values))
        value = DenseIntOrFPElementsAttr(TensorType(i64, [len(values)]), data)
        type_ = llvm.LLVMArrayType(len(values), i64)
        return llvm.GlobalOp(type_, symbol, "private", constant=True, value=value)

    return abi.Array(abi.Word(), len(values)).view(_global(cx, tuple(values), make))


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def string(cx: FunctionContext, text: str) -> Val:
    """A constant C string."""
    data = encoded(text) + b"\0"

    def make(symbol: str) -> llvm.GlobalOp:
        type_ = llvm.LLVMArrayType(len(data), i8)
        return llvm.GlobalOp(
            type_, symbol, "private", constant=True, value=StringAttr(data.decode())
        )

    return _global(cx, data, make)


def nth_string(cx: FunctionContext, texts: Sequence[str], index: Val) -> Val:
    """One of several constant C strings, chosen at run time."""

    def skip(_: Val, text: Val) -> list[Val]:
        return [text.at(length(cx, text) + 1)]

    joined = "\0".join(text.replace("\0", "\\0") for text in texts)
    return cx.for_(0, index, 1, skip, [string(cx, joined)], plain=True)[0]


def stream(cx: FunctionContext, name: str) -> Val:
    """The `FILE *` that is named `stdout` or `stderr`."""
    symbol = _STREAM_SYMBOL.format(name)
    return _global(cx, symbol, lambda _: llvm.GlobalOp(POINTER, symbol, "external")).load(POINTER)


def null(cx: FunctionContext) -> Val:
    return cx.value(llvm.ZeroOp, [], POINTER)


def is_null(cx: FunctionContext, pointer: Val) -> Val:
    return address_of(pointer).eq(0)


def c_int(cx: FunctionContext, value: int) -> Val:
    return cx.constant(value, i32)


def _values(cx: FunctionContext, arguments: Sequence[Operand | str]) -> list[Val]:
    return [string(cx, value) if isinstance(value, str) else cx.index(value) for value in arguments]


def call(
    cx: FunctionContext, name: str, *arguments: Operand | str, result: Attribute | None = i32
) -> Any:
    """Calls a function of libc. Python's ints are passed in 64 bits, and strs as C strings."""
    return cx.call_libc(name, *_values(cx, arguments), result=result)


def length(cx: FunctionContext, text: Val) -> Val:
    return call(cx, "strlen", text, result=i64)


def _call_variadic(
    cx: FunctionContext, name: str, fixed: Sequence[Operand | str], rest: Sequence[Operand | str]
) -> Val:
    operands = _values(cx, [*fixed, *rest])
    types = [value.type for value in operands[: len(fixed)]]
    signature = llvm.LLVMFunctionType(types, i32, is_variadic=True)
    if name not in cx.module.functions:
        cx.module.declare(name, types, i32).function_type = signature
    values = (value.ssa for value in operands)
    op = cx.insert(llvm.CallOp(name, *values, return_type=i32, var_callee_type=signature))
    return Val(cx, op.results[0])


def snprintf(
    cx: FunctionContext, buffer: Val, size: Operand, format_: Val | str, *values: Operand | str
) -> Val:
    """Calls `snprintf`, and gives the buffer."""
    _call_variadic(cx, "snprintf", [buffer, size, format_], values)
    return buffer


def printf(cx: FunctionContext, format_: str, *values: Operand | str) -> Val:
    """Calls `printf`, and gives the number of bytes written."""
    return _call_variadic(cx, "printf", [format_], values)


def literal(text: str) -> str:
    """The `printf` format that prints the text."""
    return text.replace("%", "%%").replace("\0", "\\0")


def printf_format(python_format: str, *fields: str, **named_fields: str) -> str:
    """One of Python's formats as a `printf` format, given such a format for each field."""
    return literal(python_format).format(*fields, **named_fields)


def integers(count: int) -> str:
    """The `printf` format of 64-bit integers with commas between them."""
    return ", ".join("%lld" for _ in range(count))
