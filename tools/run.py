"""Runs a script, a module, IR or Ascend C on the host, even beside the device's own packages.

    pypto-run [--check | --strict] [--debug] [--release RELEASE] script.py [ARGUMENT ...]
    pypto-run --profile FOLDER [--chip CHIP] script.py [ARGUMENT ...]
    pypto-run -m pytest [ARGUMENT ...]
    pypto-run program.asc [ARGUMENT ...]
    pypto-run kernel.mlir x.npy out.npy 3 [--blocks N] [--kernel NAME] [--print]

An IR kernel takes a .npy file for each tensor, a number for each scalar and a JSON object for
tiling data. The files of the tensors that it writes are replaced when it has finished. Such a
file need not exist beforehand if the tensor's shape is constant: it then starts as zeros.
A pointer takes a .npy file of any dtype and shape, or the word None.
"""

import argparse
import io
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
from xdsl.ir import BlockArgument

from pypto_mlir import api
from pypto_mlir.chip import CHIP_NAMES, DEFAULT_CHIP
from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.environment import CHECK, Checking
from pypto_mlir.errors import CompileError, InvalidType, KernelWarning
from pypto_mlir.lowering.abi.launch import kernels_of
from pypto_mlir.passes.analysis.flow import written_parameters
from pypto_mlir.runtime.launch.arguments import HOST_DTYPES
from pypto_mlir.runtime.launch.arrays import as_array
from pypto_mlir.runtime.launch.configuration import checked_block_count, pick_kernel
from pypto_mlir.runtime.reporting.sink import CONSOLE
from pypto_mlir.runtime.settings import checking, debugging
from pypto_mlir.tools import common, scripts

_PROGRAM = "pypto-run"
_IR_SUFFIXES = (".mlir", ".ir", ".xdsl")
_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def _load_tensor(
    path: str, type_: pl.TensorType | pl.PtrType, written: bool
) -> np.ndarray[Any, Any]:
    dtype = type_.dtype
    try:
        shape = type_.shape if isinstance(type_, pl.TensorType) else (None,)
        if written and not os.path.exists(path) and None not in shape and dtype.width >= 8:
            name = (
                f"uint{dtype.width}"
                if dtype is DataType.BF16
                else HOST_DTYPES.get(dtype, (f"uint{dtype.width}",))[0]
            )
            return np.zeros(np.array(shape, int), name)
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    except OSError:
        raise
    except Exception as error:  # A damaged header fails in many ways.
        raise CompileError(f"{path} cannot be read as a .npy array: {error}") from None


def _tensor_argument(array: np.ndarray[Any, Any], dtype: DataType) -> Any:
    """The array as a launch takes it. A .npy file holds BF16 as raw or unsigned 16-bit items."""
    if dtype is DataType.BF16 and array.dtype.kind in "Vu":
        return as_array(array)._replace(dtype="bfloat16")
    return array


def _scalar_argument(text: str, parameter: BlockArgument) -> Any:
    if isinstance(parameter.type, pl.StructType):
        try:
            return SimpleNamespace(**json.loads(text))
        except (ValueError, TypeError, RecursionError):
            raise InvalidType(
                f"argument {parameter.index + 1} must be a JSON object of tiling fields"
            ) from None
    dtype = scalar_dtype(parameter.type)
    assert dtype is not None
    try:
        if dtype is DataType.BOOL:
            return _BOOLEANS[text.lower()]
        if dtype.is_float():
            return float(text)
        return int(text, 10 if text.lstrip("+-").isdigit() else 0)
    except (KeyError, ValueError):
        raise InvalidType(
            f"argument {parameter.index + 1} must be a scalar of {dtype.keyword}, not '{text}'"
        ) from None


def _run_ir(path: str, options: Any) -> None:
    module = common.read_module(path)
    kernels = kernels_of(module)
    kernel = kernels[pick_kernel(list(kernels), options.kernel, common.display_name(path))]
    parameters, texts = kernel.body.block.args, options.arguments
    if len(texts) != len(parameters):
        raise InvalidType(f"Expected {len(parameters)} args, got {len(texts)}", position_of(kernel))
    written = written_parameters(kernel)
    arrays: dict[str, np.ndarray[Any, Any]] = {}
    arguments: list[Any] = []
    for parameter, text in zip(parameters, texts, strict=True):
        if isinstance(parameter.type, pl.PtrType) and text == "None":
            arguments.append(None)
            written.discard(parameter.index)
            continue
        if not isinstance(parameter.type, pl.TensorType | pl.PtrType):
            arguments.append(_scalar_argument(text, parameter))
            continue
        if (file := common.real_path(text)) not in arrays:  # One file given twice is one tensor.
            arrays[file] = _load_tensor(text, parameter.type, parameter.index in written)
        arguments.append(_tensor_argument(arrays[file], parameter.type.dtype))
    blocks = checked_block_count(options.blocks, None)
    with common.kernel_warnings_printed(_PROGRAM):
        api.compile(module, kernel.sym_name.data)[blocks](*arguments, report=CONSOLE)
    for text in dict.fromkeys(texts[index] for index in sorted(written)):
        array, contents = arrays[common.real_path(text)], io.BytesIO()
        np.save(contents, array)
        common.write_output(text, contents.getvalue())
        if options.print:
            CONSOLE.write(f"{os.path.basename(text)} = {array.tolist()}\n")


def _run_ascend_c(path: str, arguments: Sequence[str]) -> int:
    from pypto_mlir.tools.ascendc import program

    status, error = program.run(path, arguments)
    if error:
        common.print_diagnostic(_PROGRAM, error)
    return status


def _argument_parser(rest: str) -> argparse.ArgumentParser:
    parser = common.ArgumentParser(_PROGRAM, __doc__)
    parser.add_argument("-m", dest="module", nargs=rest, help="run a module, as python -m does")
    parser.add_argument(
        "--check", action="store_true", help="check every launch in full, as PYPTO_CHECK=1 does"
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also make each warning an error, as PYPTO_CHECK=strict does",
    )
    parser.add_argument(
        "--debug",
        action="store_true",
        help="check in full, and give a prompt like pdb's at a launch's first finding or fault",
    )
    parser.add_argument(
        "--profile",
        metavar="FOLDER",
        help="count what each launch does and estimate its time on the card; print a table, and "
        "write it, a page and a trace to FOLDER",
    )
    parser.add_argument(
        "--chip", choices=CHIP_NAMES, help=f"with --profile: the chip, by default {DEFAULT_CHIP}"
    )
    parser.add_release_flag()
    parser.add_argument(
        "--kernel", metavar="NAME", help="IR: the kernel to run, if there are several"
    )
    parser.add_argument(
        "--blocks", type=int, default=1, metavar="N", help="IR: how many blocks to launch"
    )
    parser.add_argument("--print", action="store_true", help="IR: also print the tensors written")
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="a Python script, Ascend C (.asc), or IR (.mlir, or '-' for standard input)",
    )
    parser.add_argument("arguments", nargs=rest, metavar="ARGUMENT")
    return parser


def _ir_options(arguments: Sequence[str]) -> argparse.Namespace:
    """The options for an IR file. They may follow it, since there is no script to pass them to."""
    # argparse takes -1e-3 and -inf for flags, but not if a space comes first.
    spaced = {text: f" {text}" for text in arguments if _NEGATIVE_NUMBER.match(text)}
    parser = _argument_parser(argparse.ZERO_OR_MORE)
    options = parser.parse_intermixed_args([spaced.get(text, text) for text in arguments])
    originals = {changed: text for text, changed in spaced.items()}
    options.file = originals.get(options.file, options.file)
    options.arguments = [originals.get(text, text) for text in options.arguments]
    return options


def _run(arguments: Sequence[str]) -> int:
    parser = _argument_parser(argparse.REMAINDER)
    options = parser.parse_args(arguments)
    is_ir = options.file is not None and (
        options.file == common.STDIO or options.file.lower().endswith(_IR_SUFFIXES)
    )
    if is_ir:
        options = _ir_options(arguments)
    is_ascend_c = options.file is not None and options.file.lower().endswith(".asc")
    if options.debug and (is_ir or is_ascend_c):
        parser.error(
            f"--debug takes a Python script or module, not {'IR' if is_ir else 'Ascend C'}"
        )
    if options.profile is not None and is_ascend_c:
        parser.error("--profile takes a Python script or module, or IR, not Ascend C")
    if options.chip and options.profile is None:
        parser.error("--chip says what --profile estimates for, and needs that")
    if not options.module and options.file is None:
        parser.error("name a FILE, or a module with -m")
    debugging.stops_at_findings = options.debug
    common.pin_release(options.release, is_python=not (is_ir or is_ascend_c))
    # In the environment, so that it also holds in the script's child processes.
    if options.strict:
        os.environ[CHECK.name] = "strict"
    elif checking() < Checking.FULL and (options.check or options.debug or (is_ir and checking())):
        os.environ[CHECK.name] = "1"
    with nullcontext() if options.profile is None else _profiled(options.profile, options.chip):
        return _run_target(options, arguments, is_ir, is_ascend_c)


@contextmanager
def _profiled(folder: str, chip: str | None) -> Iterator[None]:
    """Reports the launches of a block however it ends, since a script may exit or fail late."""
    from pypto_mlir.runtime.profiling.session import Profile

    def warn(name: str, blocks: int, refusal: CompileError) -> None:
        common.print_diagnostic(_PROGRAM, KernelWarning(refusal.message, refusal.position))

    os.makedirs(folder, exist_ok=True)
    path, process = common.real_path(folder), os.getpid()  # The script may change both.
    profile = Profile(chip or DEFAULT_CHIP, on_refusal=warn)
    try:
        with profile:
            yield
    finally:
        if os.getpid() == process:
            print(profile, file=sys.stderr)
            profile.save(path)
            print(f"\nThe page, the trace and this table are in {folder}.", file=sys.stderr)


def _run_target(options: Any, arguments: Sequence[str], is_ir: bool, is_ascend_c: bool) -> int:
    try:
        if options.module:
            scripts.run(options.module[0], options.module[1:], is_module=True)
        elif is_ir:
            _run_ir(options.file, options)
        else:
            # argparse drops a `--` that follows the script's name.
            start = len(arguments) - len(options.arguments)
            dropped = ["--"] if arguments[start - 1] == "--" else []
            passed = [*dropped, *options.arguments]
            if is_ascend_c:
                return _run_ascend_c(options.file, passed)
            scripts.run(options.file, passed)
    except scripts.ScriptFailed as failure:
        if not isinstance(failure.__cause__, getattr(sys.modules.get("bdb"), "BdbQuit", ())):
            failure.print_traceback()
        return 1
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    return common.run_command(
        _PROGRAM, lambda: _run(sys.argv[1:] if arguments is None else arguments)
    )
