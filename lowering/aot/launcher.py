"""The functions that an object exports: `runtime.launch.executable`'s launch, as native code."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp, f32, i8, i32, i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl
from pypto_mlir.environment import NUM_THREADS
from pypto_mlir.errors import NotSupported, Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import arguments, messages
from pypto_mlir.lowering.aot import diagnostics, forks, libc, printing, threads
from pypto_mlir.lowering.aot.c_signature import Argument, Function, Status
from pypto_mlir.lowering.aot.call import Thread, begin_call, for_threads
from pypto_mlir.lowering.aot.thread_count import wanted_threads
from pypto_mlir.lowering.backend.llvm_tools import to_object
from pypto_mlir.lowering.driver import schedule_in
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.native import float_control
from pypto_mlir.lowering.numerics import half_floats
from pypto_mlir.lowering.target import target_named

_MAX_BYTES = 1 << 57
"""A size that no address space holds."""
_TOO_LARGE = "which is more than memory holds"
_FLOAT_ENVIRONMENT_BYTES = 64
_TO_NEAREST = 0
"""The value of `FE_TONEAREST`, on x86-64 and on arm64."""


def _c_types(argument: Argument) -> list[Attribute]:
    if argument.scalar is None:
        return [POINTER, *[i64] * len(argument.sizes)]
    return [f32 if argument.scalar.is_float() else int_type(argument.scalar.width)]


def _error_text(cx: FunctionContext, function: Function) -> Val:
    text = libc.variable(cx, function.error_symbol, diagnostics.TEXT_BYTES, per_thread=True)
    return cx.intrinsic("threadlocal.address", [text], POINTER)


class _Launcher:
    """The builder of the C function that launches a kernel."""

    def __init__(
        self, module: libc.ObjectContext, function: Function, schedule: abi.Schedule
    ) -> None:
        self.function, self.schedule = function, schedule
        types = [i64, *(type_ for argument in function.arguments for type_ in _c_types(argument))]
        cx, parameters = module.define_c_function(function.symbol, types, i32, public=True)
        self.cx, self.parameters = cx, iter(parameters)
        self.layout = arguments.layout_of(argument.type for argument in function.arguments)
        self.launch = abi.Launch(cx.stack(self.layout.size))
        self.error = _error_text(cx, function)
        self.error.store(cx.constant(0, i8))
        begin_call(cx).assign(error=self.error, launch=self.launch.ptr)

    def emit(self) -> None:
        cx, function = self.cx, self.function
        # Rounding scalars and printing need the defaults too, and libc's printf asks `fegetround`.
        environment = cx.stack(_FLOAT_ENVIRONMENT_BYTES)
        libc.call(cx, "feholdexcept", environment)
        libc.call(cx, "fesetround", libc.c_int(cx, _TO_NEAREST))
        float_control.reset(cx)

        blocks = next(self.parameters)
        message = libc.printf_format(messages.BAD_BLOCK_COUNT, blocks="%lld")
        self._require(blocks > 0, function.position, message, blocks)
        blocks = blocks.smin(function.max_blocks)
        cx.clear(self.launch.ptr, self.layout.size)
        self.launch.blocks.end.store(blocks)
        for argument, slot in zip(function.arguments, self.layout.slots, strict=True):
            self._pack(argument, slot.argument_in(self.launch.ptr))
        thread_count = self._thread_count(blocks)

        refused = self._status(Status.BAD_ARGUMENT)
        (status,) = cx.if_(self._is_fine(), lambda: self._run(blocks, thread_count), refused)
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
        """Refuses the call unless the condition holds. The first refusal keeps its text."""
        self.cx.if_(~holds & self._is_fine(), lambda: self._fail(position, format_, *values))

    def _thread_count(self, blocks: Val) -> Val:
        cx = self.cx

        def ask() -> list[Val]:
            count = wanted_threads(cx)
            setting = libc.call(cx, "getenv", NUM_THREADS.name, result=POINTER)
            self._require(count > 0, None, NUM_THREADS.refusal("'%s'"), setting)
            return [count.smin(blocks if self.schedule.uses_threads else 1)]

        return cx.if_(blocks > 1, ask, lambda: [cx.constant(1)])[0]

    # Arguments

    def _check(self, argument: Argument, holds: Val, problem: str, *values: Val) -> None:
        name = libc.literal(argument.name)
        format_ = libc.printf_format(messages.BAD_ARGUMENT, name=name, problem=problem)
        self._require(holds, argument.position, format_, *values)

    def _pack(self, argument: Argument, record: arguments.Argument) -> None:
        """Checks the C parameters of one argument, and fills in its record, which is zeroed."""
        cx, value = self.cx, next(self.parameters)
        sizes = [next(self.parameters) for _ in argument.sizes]
        match record:
            case arguments.ScalarArgument():
                if argument.scalar and argument.scalar.is_float():
                    value = half_floats.narrow(cx, value, argument.scalar).bits()
                record.bits.store(value.resize(64))
            case arguments.StructArgument():
                self._pack_struct(argument, record, value)
            case arguments.BufferArgument():
                is_given = ~libc.is_null(cx, value)
                cx.if_(is_given, lambda: self._pack_buffer(argument, record, value, *sizes))
            case arguments.TensorArgument():
                is_given = ~libc.is_null(cx, value)
                cx.if_(is_given, lambda: self._pack_tensor(argument, record, value, sizes))

    def _pack_struct(self, argument: Argument, record: arguments.StructArgument, data: Val) -> None:
        assert isinstance(argument.type, pl.StructType)
        cx, spec = self.cx, argument.type.data
        is_given, last = ~libc.is_null(cx, data), spec.fields[-1]
        self._check(argument, is_given, "is a null pointer")
        size = spec.offsets[last.name] + last.size  # C may pad the struct less than `spec` does.
        cx.if_(is_given, lambda: cx.copy(record.data.ptr, data, size))

    def _pack_buffer(
        self, argument: Argument, record: arguments.BufferArgument, data: Val, size: Val
    ) -> None:
        fits = size.compare("ult", _MAX_BYTES)
        self._check(argument, fits, f"has %llu bytes, {_TOO_LARGE}", size)
        record.assign(address=data, size=size)

    def _pack_tensor(
        self, argument: Argument, record: arguments.TensorArgument, data: Val, extents: list[Val]
    ) -> None:
        assert isinstance(argument.type, pl.TensorType)
        size = self._tensor_bytes(argument, argument.type, extents)
        record.buffer.assign(address=data, size=size)
        for index, extent in enumerate(extents):
            record.extents[index].store(extent)

    def _tensor_bytes(self, argument: Argument, type_: pl.TensorType, extents: list[Val]) -> Val:
        """Checks a tensor's run-time extents, and gives its size."""
        cx, given = self.cx, iter(extents)
        shape = [next(given) if extent is None else cx.constant(extent) for extent in type_.shape]

        def check(holds: Val, problem: str) -> None:
            listed = f"[{libc.integers(len(shape))}]"
            format_ = libc.printf_format(messages.BAD_SHAPE, shape=listed, problem=problem)
            self._check(argument, holds, format_, *shape)

        smallest = cx.constant(1)
        for extent in extents:
            smallest = smallest.smin(extent)
        check(smallest > 0, messages.EMPTY_AXIS)
        stored = list(shape)
        if type_.dtype.width < 8 and shape and not type_.data.counts_bytes:
            check((shape[-1] & 1).eq(0), "but the last extent of 4-bit elements must be even")
            stored[-1] >>= 1
        size = cx.constant(type_.dtype.size, int_type(128))
        for extent in stored:
            size = (size * extent.smax(0).resize(128)).smin(_MAX_BYTES)
        check(size < _MAX_BYTES, _TOO_LARGE)
        return size.resize(64)

    # Running

    def _run(self, blocks: Val, thread_count: Val) -> Sequence[Val]:
        cx, function = self.cx, self.function
        schedule = self.schedule
        cores = (blocks if schedule.together else blocks.like(1)) * schedule.cores_per_block
        core_bytes = cores * schedule.bytes_per_core + schedule.fixed_bytes

        def add_reports(thread: Thread, so_far: Val) -> list[Val]:
            return [so_far | thread.reports.load()]

        def report() -> list[Val]:
            printing.show_output(cx, has_cube=function.has_cube)
            diagnostics.show_warnings(cx)
            return [diagnostics.explain_fault(cx).select(Status.FAULT, Status.OK).resize(32)]

        def run() -> Sequence[Val]:
            if schedule.runs_ahead:
                cx.if_(thread_count > 1, lambda: forks.allow_forks(cx, thread_count))
            threads.run_blocks(cx, abi.entry_symbol(function.kernel))
            (has_reports,) = for_threads(cx, add_reports, [cx.constant(0)])
            status = cx.if_(has_reports.ne(0), report, self._status(Status.OK))
            threads.release_threads(cx)
            return status

        def give_up() -> list[Val]:
            message = "the system refused the %lld bytes of memory that the cores need"
            self._fail(function.position, message, core_bytes)
            return self._status(Status.NO_MEMORY)()

        with_cores = 1 if schedule.together else thread_count
        return cx.if_(threads.acquire_threads(cx, with_cores, core_bytes) > 0, run, give_up)


def _define_error_function(module: libc.ObjectContext, function: Function) -> None:
    cx, _ = module.define_c_function(function.error_symbol, [], POINTER, public=True)
    cx.finish(_error_text(cx, function))


def object_code(lowered: ModuleOp, functions: Sequence[Function], cpu: str) -> bytes:
    """The object file that exports only `functions`. It uses up a module lowered for `cpu`."""
    module = libc.ObjectContext(lowered, target_named(cpu))
    for function in functions:
        schedule = schedule_in(lowered, abi.entry_symbol(function.kernel))
        if schedule.serial or schedule.has_own_reports:
            raise NotSupported(
                "an object cannot hold instrumentation that needs the Python host",
                function.position,
            )
        _Launcher(module, function, schedule).emit()
        _define_error_function(module, function)
    return to_object(module.finished(), cpu)
