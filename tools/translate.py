"""Translates the kernels of a Python file, or an IR file, to IR, native code, a C header or a map.

A script's top level is run to find its kernels, but not its `__main__` block.
"""

import os
import re
import sys
from argparse import ArgumentTypeError
from collections.abc import Sequence
from contextlib import AbstractContextManager, chdir, nullcontext, redirect_stdout
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr

from pypto_mlir import api
from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.limits import MAX_IR_CHARACTERS
from pypto_mlir.errors import CompileError, KernelWarning, NotSupported
from pypto_mlir.frontend.calls import unused_name
from pypto_mlir.lowering.pass_manager import Pipeline
from pypto_mlir.lowering.target import HOST, target_named
from pypto_mlir.runtime.jit import Kernel
from pypto_mlir.runtime.launch.configuration import pick_kernel
from pypto_mlir.specialization import translations
from pypto_mlir.tools import common, memory_map, scripts

_PROGRAM = "pypto-translate"
_FOR_C = ("object", "header")


def _script_kernels(path: str) -> dict[str, Kernel]:
    try:
        with redirect_stdout(sys.stderr):
            namespace = scripts.run(path, [], name="__pypto_translate__")
    except scripts.ScriptFailed as failure:
        raise failure.as_error(path) from None
    except SystemExit:
        raise CompileError(
            f"{path} exits while it loads; move that under `if __name__ == '__main__':`"
        ) from None
    return {name: value for name, value in namespace.items() if isinstance(value, Kernel)}


def _key(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    dtype = DataType.__members__.get(value.upper().removeprefix("PL.").removeprefix("DT_"))
    try:
        return name, dtype or int(value, 0)
    except ValueError:
        raise ArgumentTypeError(
            f"expected a name and an integer or a dtype, as in MODE=1 or x=fp16, not {text!r}"
        ) from None


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, extents = text.partition("=")
    try:
        return name, [int(extent) for extent in re.split("[,x]", extents.strip("[]()"))]
    except ValueError:
        raise ArgumentTypeError(
            f"expected a name and extents, as in x=8,64, not {text!r}"
        ) from None


def _chosen_kernels(path: str, wanted: str | None) -> dict[str, Kernel]:
    kernels = _script_kernels(path)
    if wanted is None and kernels:
        return kernels
    kernels = {kernel.definition.source.name: kernel for kernel in kernels.values()} | kernels
    name = pick_kernel(list(kernels), wanted, path)
    return {name: kernels[name]}


def _from_python(
    kernels: dict[str, Kernel], keys: dict[str, Any], shapes: dict[str, list[int]]
) -> ModuleOp:
    merged = ModuleOp([])
    translated = translations(list(kernels.values()), shapes, keys, "--shape {}=8,64")
    for name, (module, op, notices) in zip(kernels, translated, strict=True):
        op.sym_name = StringAttr(name)
        with common.kernel_warnings_printed(_PROGRAM):
            for notice in notices:
                notice.issue()
        _move_functions(module, merged, reserved=list(kernels))
    return merged


def _move_functions(source: ModuleOp, destination: ModuleOp, reserved: list[str]) -> None:
    """Moves a module's ops, renaming vector and SIMT functions whose names are taken.

    Tables of one name are equal, so one of them is kept.
    """
    renamed: dict[str, SymbolRefAttr] = {}
    tables = {op.sym_name for op in destination.ops if isinstance(op, pl.TableOp)}
    for function in list(source.ops):
        if isinstance(function, pl.TableOp) and function.sym_name in tables:
            continue
        if isinstance(function, pl.VectorFunctionOp | simt.FuncOp):
            new_name = unused_name(function.sym_name.data, destination, reserved)
            renamed[function.sym_name.data] = SymbolRefAttr(new_name)
            function.sym_name = StringAttr(new_name)
        for op in function.walk():
            if isinstance(op, pl.CallOp | simt.LaunchOp):
                op.callee = renamed[op.callee.string_value()]
        function.detach()
        destination.body.block.add_op(function)


def _from_ir(path: str, wanted: str | None) -> ModuleOp:
    module = common.read_module(path)
    if wanted is not None:
        api.keep_only(module, wanted, common.display_name(path))
    return module


def _for_c(module: ModuleOp, kernels: dict[str, Kernel], options: Any) -> bytes:
    for kernel in kernels.values():
        if kernel.always_checks:
            raise NotSupported(
                "checked mode is not supported in an object; leave out sanitizer=True",
                kernel.definition.position,
            )
    declared = {name: kernel.definition.all_parameters for name, kernel in kernels.items()}
    if options.emit == "header":
        return api.to_header(module, symbol=options.symbol, declared=declared).encode()
    pipeline = Pipeline.host(cpu=options.cpu)
    return api.to_object(module, pipeline, symbol=options.symbol, declared=declared)


def _translated(module: ModuleOp, kernels: dict[str, Kernel], options: Any) -> bytes:
    if options.emit in _FOR_C:
        return _for_c(module, kernels, options)
    if options.emit == "map":
        style = memory_map.Style.of_stdout() if options.output == common.STDIO else None
        return memory_map.draw(module, style or memory_map.Style())
    if options.emit == "ir":
        text = api.to_text(module, locations=options.print_debuginfo)
        if len(text) > MAX_IR_CHARACTERS:
            message = f"this IR is over {MAX_IR_CHARACTERS >> 20} MiB, and cannot be read again"
            common.print_diagnostic(_PROGRAM, KernelWarning(message))
        return text.encode()
    emit = api.to_llvm_ir if options.emit == "llvm" else api.to_assembly
    return emit(module, Pipeline.host(cpu=options.cpu), locations=options.print_debuginfo).encode()


def _check_options(options: Any, is_python: bool) -> None:
    target_named(options.cpu)
    if options.symbol is not None and options.emit not in _FOR_C:
        raise CompileError("--symbol applies to --emit object and --emit header")
    if options.shape and not is_python:
        raise CompileError("--shape applies to a Python file; IR has its shapes in its types")
    if options.key and not is_python:
        raise CompileError("--key applies to a Python file; IR is already specialised")
    if options.emit == "object" and common.is_terminal(options.output):
        raise CompileError("an object is binary, and is not written to a terminal; use -o FILE")


def _working_folder_kept() -> AbstractContextManager[None]:
    """Undoes a script's `chdir`, since the output and the line tables have relative paths."""
    try:
        return chdir(os.getcwd())
    except FileNotFoundError:
        return nullcontext()


def _run(options: Any) -> int:
    _check_options(options, is_python := options.input.lower().endswith(".py"))
    common.pin_release(options.release, is_python)
    if is_python:
        with _working_folder_kept():
            kernels = _chosen_kernels(options.input, options.kernel)
            module = _from_python(kernels, dict(options.key), dict(options.shape))
    else:
        kernels, module = {}, _from_ir(options.input, options.kernel)
    common.write_output(options.output, _translated(module, kernels, options))
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = common.ArgumentParser(_PROGRAM, __doc__)
    parser.add_argument("input", metavar="FILE", help="a .py file, or IR ('-' for standard input)")
    parser.add_argument(
        "--key",
        action="append",
        default=[],
        type=_key,
        metavar="NAME=VALUE",
        help="a tiling key's field, or the dtype of a parameter with a datatype key",
    )
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_shape,
        metavar="NAME=D0,D1",
        help="the shape of a parameter with STATIC extents",
    )
    parser.add_argument(
        "--kernel", metavar="NAME", help="translate only this kernel (default: all)"
    )
    parser.add_release_flag()
    parser.add_argument(
        "--emit",
        choices=["ir", "llvm", "asm", "map", *_FOR_C],
        default="ir",
        help="the vf/pl form (default), LLVM IR before optimisation, optimised assembly, "
        "a map of the on-chip memory, an object file to link with C, or its header",
    )
    parser.add_argument(
        "--symbol", metavar="NAME", help="the name of the C function (default: the kernel's)"
    )
    parser.add_argument(
        "--memory-map", dest="emit", action="store_const", const="map", help="same as --emit map"
    )
    parser.add_argument(
        "--cpu",
        default=HOST,
        help="host (default), x86-64, x86-64-v2 to -v4, or a model such as znver4",
    )
    parser.add_argument(
        "--print-debuginfo",
        "--mlir-print-debuginfo",
        action="store_true",
        help="print source locations in ir, llvm and asm (an object always has line tables)",
    )
    parser.add_argument(
        "-o",
        dest="output",
        default=common.STDIO,
        metavar="OUT",
        help="where to write (default: standard output)",
    )
    options = parser.parse_args(arguments)
    return common.run_command(_PROGRAM, lambda: _run(options))
