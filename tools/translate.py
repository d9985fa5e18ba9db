"""Translates the kernels of a Python file, or an IR file, to IR, LLVM IR, assembly or a map.

A script's top level is run to find its kernels, but not its `__main__` block.
"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr

from pypto_mlir import api
from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import CompileError, NotSupported
from pypto_mlir.frontend.calls import unused_name
from pypto_mlir.lowering.pass_manager import Pipeline
from pypto_mlir.lowering.target import HOST
from pypto_mlir.runtime.executable import pick_kernel
from pypto_mlir.runtime.jit import Kernel
from pypto_mlir.tools import common, memory_map, scripts

_PROGRAM = "pypto-translate"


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
    return name, dtype or int(value, 0)


def _from_python(path: str, wanted: str | None, keys: dict[str, Any]) -> ModuleOp:
    kernels = _script_kernels(path)
    if wanted is not None or not kernels:
        kernels = {kernel.definition.source.name: kernel for kernel in kernels.values()} | kernels
        name = pick_kernel(list(kernels), wanted, path)
        kernels = {name: kernels[name]}
    merged = ModuleOp([])
    for name, kernel in kernels.items():
        given = kernel.key_schema.split(keys) if kernel.key_schema else []
        module, op, notices = kernel.definition.translate(keys=dict(kernel.resolve_keys(given)))
        op.sym_name = StringAttr(name)
        for notice in notices:
            notice.issue()
        _move_functions(module, merged, reserved=list(kernels))
    return merged


def _move_functions(source: ModuleOp, destination: ModuleOp, reserved: list[str]) -> None:
    """Vector functions whose names are taken get new ones."""
    renamed: dict[str, SymbolRefAttr] = {}
    for function in list(source.ops):
        if isinstance(function, pl.VectorFunctionOp):
            new_name = unused_name(function.sym_name.data, destination, reserved)
            renamed[function.sym_name.data] = SymbolRefAttr(new_name)
            function.sym_name = StringAttr(new_name)
        for op in function.walk():
            if isinstance(op, pl.CallOp):
                op.callee = renamed[op.callee.string_value()]
        function.detach()
        destination.body.block.add_op(function)


def _from_ir(path: str, wanted: str | None) -> ModuleOp:
    module = common.read_module(path)
    if wanted is not None:
        api.keep_only(module, wanted, common.display_name(path))
    return module


def _run(options: Any) -> int:
    if options.emit in ("object", "header"):
        raise NotSupported(f"--emit {options.emit} is not supported; use ir, llvm, asm or map")
    if options.input.lower().endswith(".py"):
        module = _from_python(options.input, options.kernel, dict(options.key))
    else:
        module = _from_ir(options.input, options.kernel)
    if options.emit == "map":
        style = memory_map.Style.of_stdout() if options.output == common.STDIO else None
        common.write_output(options.output, memory_map.draw(module, style or memory_map.Style()))
        return 0
    if options.emit == "ir":
        text = api.to_text(module, locations=options.print_debuginfo)
    else:
        emit = api.to_llvm_ir if options.emit == "llvm" else api.to_assembly
        text = emit(module, Pipeline.host(cpu=options.cpu))
    common.write_output(options.output, text.encode())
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
        "--kernel", metavar="NAME", help="translate only this kernel (default: all)"
    )
    parser.add_argument(
        "--emit",
        choices=["ir", "llvm", "asm", "map", "object", "header"],
        default="ir",
        metavar="{ir,llvm,asm,map}",
        help="the vf/pl form (default), LLVM IR before optimisation, optimised assembly, "
        "or a map of the on-chip memory",
    )
    parser.add_argument(
        "--memory-map", dest="emit", action="store_const", const="map", help="same as --emit map"
    )
    parser.add_argument(
        "--cpu", default=HOST, help="host (default), x86-64, or x86-64-v2 to x86-64-v4"
    )
    parser.add_argument(
        "--print-debuginfo", action="store_true", help="print source locations in the IR"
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
