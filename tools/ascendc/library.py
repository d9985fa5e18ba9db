"""The two halves of each call in `calls`: a C++ wrapper, and the native function under it.

The language leaves the top 8 KiB of UB to the compiler. A wrapper puts its registers in slots
there, and the native function loads them, runs its `vf` ops and stores the results.
"""

import json
import mmap
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, StringAttr

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.parsing import parse_module
from pypto_mlir.dialects.verification import verify_module
from pypto_mlir.environment import Checking
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.runtime.cache import fingerprint, store
from pypto_mlir.tools.ascendc.calls import CALLS, STORABLE, Call, Value, c_name
from pypto_mlir.tools.ascendc.findings import BLOCK_CORES, FIRST_PLACE, MAPPED_OFFSET, PLACE_LIMIT

USABLE_UB_BYTES = 248 * 1024

_SYMBOL = re.compile(r"pypto_vf_\w+?_\d+\b")


def _inputs(call: Call) -> Iterator[tuple[int, str, Value]]:
    """The registers that a call reads: their slots, their names in the IR, and themselves."""
    if call.accumulates:
        yield 0, "old", call.results[0]
    registers = (operand for operand in call.operands if operand.is_register)
    for slot, register in enumerate(registers, len(call.results)):
        yield slot, register.name, register


def _scalars(call: Call) -> list[Value]:
    return [operand for operand in call.operands if not operand.is_register]


def _function_ir(symbol: str, call: Call) -> str:
    slots = sum(value.is_register for value in (*call.results, *call.operands))
    slot_type = f"!pl.tile<1x{vf.REGISTER_BYTES}xui8, vec>"
    lines = ["%zero = arith.constant 0 : i64"]
    for slot in range(slots):
        address = USABLE_UB_BYTES + slot * vf.REGISTER_BYTES
        lines.append(f"%slot{slot} = pl.make_tile addr({address}) : {slot_type}")
    for slot, name, value in _inputs(call):
        load = "vf.load_mask" if value.is_mask else "vf.load_align"
        lines.append(f"%{name} = {load} %slot{slot}, %zero : {value.ir_type}")
    lines.append(call.body)
    for slot, value in enumerate(call.results):
        store = "vf.store_mask" if value.is_mask else "vf.store_align"
        lines.append(f"{store} %slot{slot}, %zero, %{value.name}")
    parameters = ", ".join(f"%{value.name}: {value.ir_type}" for value in _scalars(call))
    return "\n".join([f"func.func @{symbol}({parameters}) {{", *lines, "func.return", "}"])


def module_of(symbols: Iterable[str]) -> ModuleOp:
    text = "\n".join(_function_ir(symbol, CALLS[symbol]) for symbol in symbols)
    module = parse_module(text, "<ascend-c>")
    verify_module(module)
    return module


def _compile(symbols: list[str]) -> bytes:
    from pypto_mlir.lowering.backend.llvm_tools import to_object
    from pypto_mlir.lowering.pipeline import HostPipelinePass

    module = module_of(symbols)
    HostPipelinePass().apply(Context(), module)
    for function in module.ops:
        assert isinstance(function, llvm.FuncOp)
        if (name := function.sym_name.data.removeprefix("pypto.function.")) in CALLS:
            function.sym_name = StringAttr(name)
    return to_object(module, locations=False)  # The IR's text is in no file.


def _cached(inputs: object, sources: Iterable[str], make: Callable[[], bytes]) -> bytes:
    """The result of `make`, which depends on the compiler, `inputs` and files of this folder."""
    key = None
    with suppress(OSError):
        texts = [Path(__file__).with_name(name).read_bytes() for name in sources]
        key = fingerprint.key_for(repr((inputs, texts)))
        if data := store.load(key):
            return data
    data = make()
    if key and fingerprint.compiler_is_unchanged():
        store.store(key, data)
    return data


def object_for(program: bytes) -> bytes:
    """An object file with the native functions that the object file `program` names."""
    symbols = sorted(CALLS.keys() & _SYMBOL.findall(program.decode("latin-1")))
    functions = [_function_ir(symbol, CALLS[symbol]) for symbol in symbols]
    return _cached(functions, ["library.py"], lambda: _compile(symbols))


def checker_object() -> tuple[bytes, dict[int, Problem]]:
    """The result of `checker.compile_checker`."""

    def make() -> bytes:
        from pypto_mlir.tools.ascendc.checker import compile_checker

        code, problems = compile_checker()
        rows = [(number, *astuple(problem)) for number, problem in problems.items()]
        return json.dumps(rows).encode() + b"\n" + code

    data = _cached("checker", ["library.py", "checker.py", "findings.py"], make)
    rows, code = data.split(b"\n", 1)
    return code, {number: Problem(*fields) for number, *fields in json.loads(rows)}


def _trace(call: Call) -> list[str]:
    """The statement that tells the checker which lanes of which registers a result comes from."""
    if call.name in ("asc_loadalign", "asc_storealign"):
        return []  # Their checks of the address do that.
    registers = {value.name: value for value in call.operands if value.is_register}
    mask = registers.pop("mask", None)
    results = [*(f"&{value.name}" for value in call.results), "nullptr"][:2]
    operands = [
        "{" + ", ".join(f"&{name}" for name in registers) + "}",
        "&mask" if mask else "nullptr",
        "&dst" if call.accumulates else "nullptr",
    ]
    element = (mask and mask.spacing) or 1
    return [f"pypto_asc::trace_op({', '.join(results)}, {element}, {{{', '.join(operands)}}});"]


def _wrappers(symbol: str, call: Call, checking: Checking) -> str:
    scalars = _scalars(call)
    native = ", ".join(["void*", *(value.passed_type or value.c_type for value in scalars)])
    arguments = (f"pypto_asc::{value.passed}" if value.passed else value.name for value in scalars)
    work = [
        f'pypto_asc::require_vector_function("{call.name}", site);',
        *(_trace(call) if checking else ()),
        *(f"pypto_asc::put({slot}, {value.name});" for slot, _, value in _inputs(call)),
        f"{symbol}({', '.join(['pypto_asc::core', *arguments])});",
        *(f"pypto_asc::get({slot}, {value.name});" for slot, value in enumerate(call.results)),
    ]
    operands = [
        f"const {value.c_type}& {value.name}"
        if value.is_register
        else f"{value.c_type} {value.name}"
        for value in call.operands
    ]

    def define(result: str, leading: list[str], statements: list[str]) -> str:
        parameters = ", ".join([*leading, *operands, "PYPTO_ASC_SITE"])
        body = textwrap.indent("\n".join(statements), "    ")
        return f"inline {result} {call.name}({parameters}) {{\n{body}\n}}\n"

    text = f'extern "C" void {symbol}({native});\n'
    if call.assigns:
        text += define("void", [f"{value.c_type}& {value.name}" for value in call.results], work)
    if call.returns:
        (dst,) = call.results
        made = [f"{dst.c_type} dst;", *(["pypto_asc::trace_new(&dst);"] if checking else ())]
        text += define(dst.c_type, [], [*made, *work, "return dst;"])
    return text


def _enum(name: str, members: Iterable[tuple[str, int]]) -> str:
    return f"enum {name} : int32_t {{ {', '.join(f'{key} = {value}' for key, value in members)} }};"


def _constants(checking: Checking) -> list[str]:
    sizes = {
        "register_bytes": vf.REGISTER_BYTES,
        "block_bytes": pl.BLOCK_BYTES,
        "usable_ub_bytes": USABLE_UB_BYTES,
        "ub_offset": abi.VEC_OFFSET,
        "core_bytes": abi.VEC_OFFSET + abi.AREA_BYTES,
        "checker_bytes": abi.round_up(abi.CORE_BYTES, mmap.PAGESIZE),
        "findings_offset": MAPPED_OFFSET,
        "exit_jump_offset": abi.Core(abi.ORIGIN).own_worker.exit_jump.offset,
        "first_place": FIRST_PLACE,
        "place_limit": PLACE_LIMIT,
        "block_cores": BLOCK_CORES,
    }
    return [
        f"#define PYPTO_ASC_CHECKED {int(bool(checking))}",
        "namespace pypto_asc {",
        "constexpr bool is_checked = PYPTO_ASC_CHECKED;",
        f"constexpr bool is_strict = {int(checking is Checking.STRICT)};",
        *(f"constexpr int64_t {name} = {size};" for name, size in sizes.items()),
        "}",
        _enum("pypto_asc_pattern", ((f"PAT_{item.name}", item.value) for item in vf.MaskPattern)),
        _enum("pipe_t", ((f"PIPE_{pipe.name}", index) for index, pipe in enumerate(pl.PipeType))),
        _enum("MEM_TYPE", ((mode.name, mode.value) for mode in vf.MemBarMode)),
    ]


def generated_headers(checking: Checking) -> dict[str, str]:
    """The headers that the shipped ones include, by file name."""
    registers = (
        f"PYPTO_ASC_REGISTER(vector_{c_name(dtype)}, {vf.REGISTER_BYTES});" for dtype in STORABLE
    )
    wrappers = (_wrappers(symbol, call, checking) for symbol, call in CALLS.items())
    return {
        "pypto_asc_constants.h": "\n".join(["#pragma once", *_constants(checking), ""]),
        "pypto_asc_registers.h": "\n".join(["#pragma once", *registers, *wrappers]),
    }
