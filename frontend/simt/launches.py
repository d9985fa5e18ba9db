"""Launches of SIMT entries from a vector section, and of a whole kernel's threads."""

import ast
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import IntAttr, SymbolRefAttr
from xdsl.ir import SSAValue

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.placement import Core, FunctionKind
from pypto_mlir.errors import InvalidOperation, InvalidShape, InvalidType
from pypto_mlir.frontend import calls, scalars, static_types
from pypto_mlir.frontend.emission import current_emitter, emitter
from pypto_mlir.frontend.operation import Domain, pl_operation
from pypto_mlir.frontend.pl import aicpu
from pypto_mlir.frontend.simt import helpers, signatures
from pypto_mlir.frontend.simt.definitions import SimtFunction
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.values import Number, describe, get_item, to_host
from pypto_mlir.frontend.walker import Frame

__all__ = ["launch"]

calls.CALLEES[SimtFunction] = helpers.call

GRID_PARAMETERS = tuple(f"{owner}_{axis}" for owner in ("grid", "block") for axis in "xyz")
"""The scalars that follow the parameters of a whole-kernel launch."""


class GridLaunched:
    """The mark, among an emitter's locals, of a function whose blocks form a grid of their own."""

    is_set = False


def _check_site(name: str) -> None:
    builder = emitter()
    aicpu.check_call(f"the launch of '{name}'")
    if builder.kind is not FunctionKind.KERNEL:
        raise InvalidOperation(
            f"'{name}' cannot be launched inside {builder.kind.value}; launch it from the kernel"
        )
    if not builder.in_section or builder.core is not Core.VECTOR:
        raise InvalidOperation(
            f"'{name}' can only be launched in a vector section; put the launch under "
            "`with pl.section_vector():`"
        )


def _thread_shape(threads: Any) -> tuple[int, ...]:
    sizes = to_host(threads if isinstance(threads, tuple) else (threads,))
    if not 1 <= len(sizes) <= 3:
        raise InvalidShape(f"a launch takes one to three thread sizes, not {len(sizes)}")
    for size in sizes:
        if type(size) is not int:
            raise InvalidType(
                f"each thread size must be a compile-time int, but got {describe(size)}; to vary "
                "the work, launch enough threads and let the others return"
            )
    return (*sizes, 1, 1)[:3]


def _parameter_type(value: Any) -> static_types.StaticType:
    if isinstance(value, Number):
        return static_types.scalar_type(scalars.dtype_of(value))
    return static_types.type_of(value)


def _emit_launch(
    source: Source,
    max_threads: int,
    values: Mapping[str, Any],
    threads: Sequence[SSAValue],
    grid: Sequence[SSAValue] = (),
) -> None:
    """Emits a launch, and a function for each set of argument types and each thread shape."""
    builder = emitter()
    types = static_types.TupleType(tuple(map(_parameter_type, values.values())), tuple(values))
    compiled = builder.iteration.functions
    key = source.function, max_threads, types, tuple(map(constant_int, threads))
    if key not in compiled:
        name = calls.unused_name(source.name + "_thread" * bool(grid), builder.iteration.module)
        parts = static_types.part_types(types)
        function = simt.FuncOp.declare(name, parts, max_threads=IntAttr(max_threads))
        with calls.compiling(function, source, types, key, has_caller=not grid) as frame:
            frame.emitter.local(GridLaunched).is_set = bool(grid)
            calls.run_body(frame)
        function.verify_()
        compiled[key] = function
    operands = static_types.split(tuple(values.values()), types)
    callee = SymbolRefAttr(compiled[key].sym_name)
    builder.op(simt.LaunchOp, operands, threads, grid, callee=callee)


def _launch(entry: Any, threads: Any, /, *arguments: Any, **keywords: Any) -> None:
    if not isinstance(entry, SimtFunction):
        raise calls.not_an_entry(entry)
    source, max_threads = entry.use()
    _check_site(source.name)
    if max_threads is None:
        raise InvalidOperation(
            f"the SIMT helper '{source.name}' cannot be launched; give it max_threads= to make it "
            "an entry"
        )
    sizes = scalars.indices(_thread_shape(threads), "the thread sizes")
    values = calls.bind(source, (), list(arguments), keywords, is_simt=True)
    signatures.check_arguments(source, entry.declarations, values)
    signatures.check_result(source, entry.declarations, None)
    for name, value in values.items():
        if not isinstance(value, Number):
            signatures.check_type(source, name, value.ssa.type, emitter().position)
    _emit_launch(source, max_threads, values, sizes)


@get_item.register
def _with_threads(entry: SimtFunction, threads: Any) -> calls.Method:
    return calls.Method(partial(_launch, entry, threads))


@pl_operation(Domain.ANYWHERE, "pl.simt")
def launch(entry: Any, /, *, threads: Any, args: tuple[Any, ...]) -> None:
    """Runs one block of threads on this vector core, as `entry[threads](*args)` does.

    `threads` is a constant, or a tuple of up to three. `args` is a tuple.
    """
    if not current_emitter():
        raise RuntimeError(
            "pl.simt.launch works only in a kernel, and cannot be called from Python"
        )
    _launch(entry, threads, *args)


def _launch_arguments(node: ast.Call, frame: Frame) -> calls.Arguments:
    """Refuses a list, which only the syntax tells from a tuple."""
    for keyword in node.keywords:
        if keyword.arg == "args" and isinstance(keyword.value, ast.List | ast.ListComp):
            raise InvalidType("the args of pl.simt.launch are a tuple, as in args=(x,), not a list")
    arguments, keywords = calls.arguments_of(node, frame)
    if not isinstance(given := keywords.get("args", ()), tuple):
        raise InvalidType(
            f"the args of pl.simt.launch are a tuple, as in args=(x,), not {describe(given)}"
        )
    return arguments, keywords


calls.ARGUMENT_READERS[launch] = _launch_arguments


def launch_grid(
    source: Source, max_threads: int, values: Mapping[str, Any], sizes: Sequence[SSAValue]
) -> None:
    """Emits all that a whole-kernel launch does. `sizes` are the `GRID_PARAMETERS`."""
    _emit_launch(source, max_threads, values, threads=sizes[3:], grid=sizes[:3])
