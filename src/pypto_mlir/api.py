"""The compiler as a library: IR in, kernels or text out. `pypto_mlir` exports these names.

No function changes the module that it is given, prints or exits; a refusal is a `CompileError`.
The passes are imported only when one has to run, which a hit in the cache spares.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects.construction import clone
from pypto_mlir.dialects.debug import PROFILE_CLIENT, TRACE_CLIENT
from pypto_mlir.dialects.instrumentation import clients_of
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.parsing import new_context, parse_module, plain_text, print_module
from pypto_mlir.dialects.upstream import adopt_stock_ops
from pypto_mlir.dialects.verification import is_valid, verify_module
from pypto_mlir.environment import Checking
from pypto_mlir.errors import InvalidType, NotSupported
from pypto_mlir.lowering.abi.launch import kernels_of
from pypto_mlir.lowering.target import check_runs_here
from pypto_mlir.passes.rewriting import erase
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.launch.configuration import checked_block_count, pick_kernel
from pypto_mlir.runtime.launch.executable import Executable, launch_profilers
from pypto_mlir.runtime.reporting.sink import Report
from pypto_mlir.runtime.settings import checking

if TYPE_CHECKING:
    from pypto_mlir.lowering.aot.c_signature import Declared
    from pypto_mlir.lowering.pass_manager import Pipeline


@compiling
def parse(text: str, file: str = "<ir>", context: Context | None = None) -> ModuleOp:
    """Parses and verifies IR. Diagnostics, those of launches too, name `file`."""
    if not isinstance(text, str):
        raise InvalidType(f"IR text must be a str, not {type(text).__name__}")
    module = parse_module(plain_text(text), str(file), context)
    verify_module(module)
    return module


@compiling
def translate(
    kernel: Any,
    shapes: Mapping[str, Sequence[int]] | None = None,
    keys: Mapping[str, Any] | None = None,
) -> ModuleOp:
    """The module of a `@pl.jit` kernel, from the helpers and values that it names now.

    `shapes` has the shape of each parameter with STATIC extents. `keys` has the value of each
    tiling key field, and the dtype of each parameter that the datatype key names.
    """
    from pypto_mlir.frontend.breakpoints import is_about_breakpoint
    from pypto_mlir.specialization import translations

    (translation,) = translations([kernel], shapes, keys, "shapes={{'{}': (8, 64)}}")
    for notice in filter(is_about_breakpoint, translation.warnings):  # The module leaves it out.
        notice.issue()
    return translation.module


@compiling
def verify(module: ModuleOp) -> None:
    """Raises `CompileError` at the first broken rule. It checks more than `module.verify()`."""
    _check_is_module(module)
    verify_module(module)


def _check_is_module(module: object) -> None:
    if not isinstance(module, ModuleOp):
        hint = "; pypto_mlir.parse() makes one of text" if isinstance(module, str) else ""
        raise InvalidType(f"expected xDSL's ModuleOp, not {type(module).__name__}{hint}")


def _verified_copy(module: ModuleOp) -> ModuleOp:
    verify(module)
    adopt_stock_ops(copy := module.clone())
    return copy


def _runnable_copy(module: ModuleOp) -> ModuleOp:
    """A verified copy without `check` ops or hints, which are safe only where passes put them."""
    from pypto_mlir.passes.pl.hints import drop_hints

    copy = _verified_copy(module)
    for op in copy.walk():
        if tool := {"check": "checked mode", "debug": "the debugger or the profiler"}.get(
            op.dialect_name()
        ):
            raise NotSupported(
                f"'{op.name}' cannot be run as input; {tool} inserts it", position_of(op)
            )
        for client in {PROFILE_CLIENT, TRACE_CLIENT}.intersection(clients_of(op)):
            raise NotSupported(
                f"an op with the client '{client}' cannot be run as input; only the launches of "
                "its own tool have the log that it writes",
                position_of(op),
            )
    drop_hints(copy)
    return copy


def _or_host(pipeline: "Pipeline | None") -> "Pipeline":
    from pypto_mlir.lowering.pass_manager import Pipeline

    return Pipeline.host() if pipeline is None else Pipeline(pipeline)


@compiling
def transform(
    module: ModuleOp, pipeline: "Pipeline | None" = None, context: Context | None = None
) -> ModuleOp:
    """A verified copy of `module` after the passes, by default those of `Pipeline.host()`."""
    copy = _verified_copy(module)
    _or_host(pipeline).apply(context or new_context(), copy)
    verify_module(copy)
    return copy


class Stage(NamedTuple):
    """A pass's name, and the IR after it."""

    name: str
    module: ModuleOp


def stages(module: ModuleOp, pipeline: "Pipeline | None" = None) -> Iterator[Stage]:
    """Runs the passes one at a time. Each stage has a module of its own."""
    chosen = compiling(_or_host)(pipeline)
    from pypto_mlir.lowering.pass_manager import Pipeline

    for name, step in zip(chosen.names, chosen.passes, strict=True):
        module = transform(module, Pipeline(step))
        yield Stage(name, module)


@compiling
def to_text(module: ModuleOp, *, generic: bool = False, locations: bool = False) -> str:
    """The text that `parse` reads. An invalid module has only the generic form."""
    _check_is_module(module)
    return print_module(module, generic=generic or not is_valid(module), locations=locations)


def _lowered(module: ModuleOp, pipeline: "Pipeline | None") -> tuple[ModuleOp, str]:
    """A lowered copy of the module, and the CPU that it was lowered for."""
    from pypto_mlir.lowering.pass_manager import cpu_of

    pipeline = _or_host(pipeline)
    cpu, copy = cpu_of(pipeline), _verified_copy(module)
    pipeline.apply(new_context(), copy)
    return copy, cpu


@compiling
def to_llvm_ir(
    module: ModuleOp, pipeline: "Pipeline | None" = None, *, locations: bool = False
) -> str:
    """LLVM IR, before LLVM optimises it, of a module at any stage. `locations` adds line tables."""
    from pypto_mlir.lowering.backend import mlir

    return mlir.to_llvm_ir(_lowered(module, pipeline)[0], locations=locations)


@compiling
def to_assembly(
    module: ModuleOp, pipeline: "Pipeline | None" = None, *, locations: bool = False
) -> str:
    """Optimised assembly for the pipeline's CPU. The arguments are those of `to_llvm_ir`."""
    from pypto_mlir.lowering.backend import llvm_tools

    return llvm_tools.to_assembly(*_lowered(module, pipeline), locations=locations)


def _before_lowering(module: ModuleOp, pipeline: "Pipeline | None") -> tuple[ModuleOp, "Pipeline"]:
    """A copy whose kernels have their final parameters, and the passes that it has yet to see."""
    from pypto_mlir.lowering.pass_manager import split_after_external, tool_passes

    for name in tool_passes(_or_host(pipeline)):
        raise NotSupported(f"'{name}' makes code that only its own tool can launch")
    rewrites, rest = split_after_external(_or_host(pipeline))
    rewrites.apply(new_context(), copy := _runnable_copy(module))
    return copy, rest


@compiling
def to_object(
    module: ModuleOp,
    pipeline: "Pipeline | None" = None,
    *,
    symbol: str | None = None,
    declared: "Declared | None" = None,
) -> bytes:
    """An object file for the pipeline's CPU, with a C function for each kernel and line tables.

    `symbol` names the function of the only kernel. `declared` is for the Python frontend.
    """
    from pypto_mlir.lowering.aot import c_signature, launcher
    from pypto_mlir.lowering.pass_manager import cpu_of, has_checks

    copy, rest = _before_lowering(module, pipeline)
    functions = c_signature.functions_of(copy, symbol, declared)
    if functions and has_checks(_or_host(pipeline)):
        raise NotSupported("checked mode is not supported in an object", functions[0].position)
    rest.apply(new_context(), copy)
    return launcher.object_code(copy, functions, cpu_of(rest))


@compiling
def to_header(
    module: ModuleOp,
    pipeline: "Pipeline | None" = None,
    *,
    symbol: str | None = None,
    declared: "Declared | None" = None,
) -> str:
    """The C header for what `to_object` gives with the same arguments."""
    from pypto_mlir.lowering.aot import c_header, c_signature

    copy, _ = _before_lowering(module, pipeline)
    return c_header.header_text(c_signature.functions_of(copy, symbol, declared))


class CompiledKernel:
    """A kernel's native code, which is freed with the last reference to it.

    `kernel(*arguments)` launches one block and `kernel[blocks](*arguments)` several.
    """

    def __init__(
        self, name: str, executable: Executable, source: ModuleOp, blocks: int = 1
    ) -> None:
        self.name = name
        self._executable = executable
        self._source = source
        self._blocks = blocks

    def __getitem__(self, blocks: int) -> "CompiledKernel":
        count = checked_block_count(blocks, self._executable.position)
        return CompiledKernel(self.name, self._executable, self._source, count)

    def __call__(self, *arguments: Any, report: Report | None = None) -> Report:
        """Runs to the end, or raises `KernelError`. A `report` passed in is filled either way."""
        report = Report() if report is None else report
        if not launch_profilers:
            self._executable.launch(arguments, self._blocks, report)
            return report
        run = partial(self._executable.launch, arguments, self._blocks, report)
        for profile in tuple(launch_profilers):
            run = partial(profile, self._executable, self._translate, arguments, self._blocks, run)
        run()
        return report

    def _translate(self, observer: object) -> SimpleNamespace:
        """The module once more, as a profile asks a `@pl.jit` kernel for it."""
        return SimpleNamespace(module=clone(self._source))

    def __repr__(self) -> str:
        return f"<CompiledKernel @{self.name}[{self._blocks}]>"


def keep_only(module: ModuleOp, kernel: str | None, file: str | None = None) -> str:
    """Erases all kernels but the one named, or the only one, and gives its name."""
    kernels = kernels_of(module)
    del kernels[name := pick_kernel(list(kernels), kernel, file)]
    for other in kernels.values():
        erase(other)
    return name


@compiling
def compile(
    module: ModuleOp, kernel: str | None = None, pipeline: "Pipeline | None" = None
) -> CompiledKernel:
    """Compiles the `pl.kernel` of that name, or the only one.

    The default pipeline is `Pipeline.host()`, in checked mode if `PYPTO_CHECK` is 1 or strict.
    """
    if pipeline is None:
        copy = _runnable_copy(module)
    else:
        from pypto_mlir.lowering.pass_manager import cpu_of

        copy, pipeline = _before_lowering(module, pipeline)
        check_runs_here(cpu_of(pipeline))
    name, is_asked = keep_only(copy, kernel), pipeline is None and checking() >= Checking.FULL
    level = checking() if is_asked else Checking.OFF
    source = clone(copy)  # Compiling uses the module up.
    executable = Executable(copy, kernels_of(copy)[name], pipeline, checking=level)
    return CompiledKernel(name, executable, source)
