"""The functions that an object exports: `runtime.launch.executable`'s launch, as native code."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp, f32, i8, i32, i64
from xdsl.ir import Attribute, Block

from pypto_mlir.dialects import pl
from pypto_mlir.errors import NotSupported, Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.aot import diagnostics, libc, printing, threads
from pypto_mlir.lowering.aot.c_signature import Argument, Function, Status
from pypto_mlir.lowering.aot.threads import Call
from pypto_mlir.lowering.backend.llvm_tools import to_object
from pypto_mlir.lowering.driver import schedule_in
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, field_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.native import float_control
from pypto_mlir.lowering.numerics import half_floats
from pypto_mlir.lowering.target import target_named
from pypto_mlir.runtime.launch.arguments import word_count

_MAX_BYTES = 1 << 57
"""More than any address space holds."""
_FLOAT_ENVIRONMENT_BYTES = 64
_TO_NEAREST = 0
"""`FE_TONEAREST`, on x86-64 and on arm64."""


def _c_types(argument: Argument) -> list[Attribute]:
    if argument.scalar is None:
        return [POINTER, *[i64] * len(argument.sizes)]
    return [f32 if argument.scalar.is_float() else int_type(argument.scalar.width)]


def _error_text(cx: FunctionContext, function: Function) -> Val:
    text = libc.variable(cx, function.error_symbol, diagnostics.TEXT_BYTES, per_thread=True)
    return cx.intrinsic("threadlocal.address", [text], POINTER)


class _Launcher:
    """Writes the function that is named after a kernel."""

    def __init__(
        self, module: libc.ObjectContext, function: Function, schedule: abi.Schedule
    ) -> None:
        self.function, self.schedule = function, schedule
        entry = Block(arg_types=[i64, *(t for a in function.arguments for t in _c_types(a))])
        module.declare(function.symbol, entry.arg_types, i32, body=entry, public=True)
        self.cx = cx = FunctionContext(module, entry)
        self.parameters = (Val(cx, parameter) for parameter in entry.args)
        cx.core = cx.stack(Call.END * abi.WORD_BYTES)
        words = abi.Launch.SIZE // abi.WORD_BYTES + sum(
            word_count(a.type) for a in function.arguments
        )
        self.launch = cx.stack(words * abi.WORD_BYTES)
        self.error = _error_text(cx, function)
        self.error.store(cx.constant(0, i8))
        cx.field(Call.ERROR).store(self.error)
        cx.field(Call.LAUNCH).store(self.launch)

    def emit(self) -> None:
        cx, function = self.cx, self.function
        # Rounding scalars and printing need the defaults too, and libc's printf asks `fegetround`.
        environment = cx.stack(_FLOAT_ENVIRONMENT_BYTES)
        libc.call(cx, "feholdexcept", environment)
        libc.call(cx, "fesetround", libc.c_int(cx, _TO_NEAREST))
        float_control.reset(cx)

        blocks = next(self.parameters)
        message = "block_dim must be a positive integer, not %lld"
        self._require(blocks > 0, function.position, message, blocks)
        blocks = blocks.smin(function.max_blocks)
        cx.clear(self.launch, abi.Launch.SIZE)
        abi.Launch(self.launch).blocks.end.store(blocks)
        word: int = abi.Launch.SIZE // abi.WORD_BYTES
        for argument in function.arguments:
            self._pack(argument, field_of(self.launch, word))
            word += word_count(argument.type)
        threads = self._thread_count(blocks)

        refused = self._status(Status.BAD_ARGUMENT)
        (status,) = cx.if_(self._is_fine(), lambda: self._run(blocks, threads), refused)
        libc.call(cx, "fesetenv", environment)
        cx.finish(status)

    def _status(self, status: Status) -> Callable[[], list[Val]]:
        return lambda: [libc.c_int(self.cx, status)]

    def _is_fine(self) -> Val:
        return self.error.load(i8).eq(0)

    def _fail(self, position: Position | None, format_: str, *values: Operand) -> None:
        text = diagnostics.located(position, "error", format_)
        libc.snprintf(self.cx, self.error, diagnostics.TEXT_BYTES, text, *values)

    def _require(self, holds: Val, position: Position | None, format_: str, *values: Val) -> None:
        """The first failure keeps the text."""
        self.cx.if_(~holds & self._is_fine(), lambda: self._fail(position, format_, *values))

    def _thread_count(self, blocks: Val) -> Val:
        cx = self.cx

        def ask() -> list[Val]:
            count, name = threads.wanted_threads(cx), threads.THREADS_VARIABLE
            setting = libc.call(cx, "getenv", name, result=POINTER)
            self._require(count > 0, None, f"{name} must be a positive integer, not '%s'", setting)
            return [count.smin(1 if self.schedule.together else blocks)]

        return cx.if_(blocks > 1, ask, lambda: [cx.constant(1)])[0]

    # Arguments

    def _check(self, argument: Argument, holds: Val, problem: str, *values: Val) -> None:
        format_ = f"argument '{diagnostics.literal(argument.name)}' {problem}"
        self._require(holds, argument.position, format_, *values)

    def _pack(self, argument: Argument, words: Val) -> None:
        cx, type_, value = self.cx, argument.type, next(self.parameters)
        if argument.scalar is not None:
            is_float = argument.scalar.is_float()
            bits = half_floats.narrow(cx, value, argument.scalar).bits() if is_float else value
            words.store(bits.resize(64))
        elif isinstance(type_, pl.StructType):
            is_given, last = ~libc.is_null(cx, value), type_.data.fields[-1]
            self._check(argument, is_given, "is a null pointer")
            cx.clear(words, word_count(type_) * abi.WORD_BYTES)
            size = type_.data.offsets[last.name] + last.size
            cx.if_(is_given, lambda: cx.copy(words, value, size))
        else:
            sizes = [next(self.parameters) for _ in argument.sizes]
            cx.clear(words, word_count(type_) * abi.WORD_BYTES)
            cx.if_(
                ~libc.is_null(cx, value), lambda: self._pack_array(argument, value, sizes, words)
            )

    def _pack_array(self, argument: Argument, data: Val, sizes: list[Val], words: Val) -> None:
        if isinstance(argument.type, pl.TensorType):
            sizes = [self._tensor_bytes(argument, argument.type, sizes), *sizes]
        else:
            fits = sizes[0].compare("ult", _MAX_BYTES)
            self._check(argument, fits, "has %llu bytes, which is more than memory holds", *sizes)
        for word, value in enumerate([data, *sizes]):
            field_of(words, word).store(value)

    def _tensor_bytes(self, argument: Argument, type_: pl.TensorType, extents: list[Val]) -> Val:
        cx, given = self.cx, iter(extents)
        shape = [next(given) if extent is None else cx.constant(extent) for extent in type_.shape]

        def check(holds: Val, problem: str) -> None:
            listed = ", ".join(["%lld"] * len(shape))
            self._check(argument, holds, f"has shape [{listed}], {problem}", *shape)

        smallest = cx.constant(1)
        for extent in extents:
            smallest = smallest.smin(extent)
        check(smallest > 0, "but every extent must be positive")
        stored = list(shape)
        if type_.dtype.width < 8 and shape and not type_.data.counts_bytes:
            check((shape[-1] & 1).eq(0), "but the last extent of 4-bit elements must be even")
            stored[-1] >>= 1
        size = cx.constant(type_.dtype.size, int_type(128))
        for extent in stored:
            size = (size * extent.smax(0).resize(128)).smin(_MAX_BYTES)
        check(size < _MAX_BYTES, "which is more than memory holds")
        return size.resize(64)

    # Running

    def _run(self, blocks: Val, thread_count: Val) -> Sequence[Val]:
        cx, function = self.cx, self.function
        core_bytes = self.schedule.memory_bytes(1) * (blocks if self.schedule.together else 1)

        def add_reports(thread: Val, so_far: Val) -> list[Val]:
            return [so_far | field_of(thread, threads.Thread.REPORTS).load()]

        def report() -> list[Val]:
            if printing.templates_in(libc.object_of(cx).kernel_sites):
                printing.show_output(cx, has_cube=function.has_cube)
            diagnostics.show_warnings(cx)
            return [diagnostics.explain_fault(cx).select(Status.FAULT, Status.OK).resize(32)]

        def run() -> Sequence[Val]:
            threads.run_blocks(cx, abi.entry_symbol(function.kernel))
            (has_reports,) = threads.for_threads(cx, add_reports, [cx.constant(0)])
            status = cx.if_(has_reports.ne(0), report, self._status(Status.OK))
            threads.release_threads(cx)
            return status

        def give_up() -> list[Val]:
            message = "the system refused the %lld bytes of memory that the cores need"
            self._fail(function.position, message, core_bytes)
            return self._status(Status.NO_MEMORY)()

        return cx.if_(threads.acquire_threads(cx, thread_count, core_bytes) > 0, run, give_up)


def _define_error_function(module: libc.ObjectContext, function: Function) -> None:
    entry = Block(arg_types=[POINTER])  # A context wants a core, which this function has none of.
    cx = FunctionContext(module, entry)
    cx.finish(_error_text(cx, function))
    entry.erase_arg(entry.args[0])
    module.declare(function.error_symbol, [], POINTER, body=entry, public=True)


def object_code(lowered: ModuleOp, functions: Sequence[Function], cpu: str) -> bytes:
    """Uses up a module that was lowered for `cpu`. The object exports only `functions`."""
    module = libc.ObjectContext(lowered, target_named(cpu))
    for function in functions:
        schedule = schedule_in(lowered, abi.entry_symbol(function.kernel))
        if schedule.serial:
            raise NotSupported("checked mode is not supported in an object", function.position)
        _Launcher(module, function, schedule).emit()
        _define_error_function(module, function)
    return to_object(module.finished(), cpu)
