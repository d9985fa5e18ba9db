"""The state that lowering rules work in: the new module, and the function being filled."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial
from itertools import filterfalse
from typing import Any, ClassVar, TypeVar

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    NoneAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    UnregisteredOp,
    VectorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.parser import Parser

from pypto_mlir.dialects import hints
from pypto_mlir.dialects.construction import new_block, new_region, unverified
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.errors import CompileError, NotSupported
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit import types
from pypto_mlir.lowering.emit.builder import POINTER, IRBuilder, Operand, Val, call_properties
from pypto_mlir.lowering.emit.construction import complete, new_op
from pypto_mlir.lowering.emit.nans import with_canonical_nan
from pypto_mlir.lowering.target import HOST, Target
from pypto_mlir.passes.analysis.nans import is_arithmetic, lane_dtype

ExtensionT = TypeVar("ExtensionT")

rules = RuleTable[Callable[..., Any]]()
"""A rule takes the context, the op and its lowered operands, and returns the lowered results.

There is one argument per declared operand: None for an absent one, a list for a variadic one.
"""

COLD = ("cold", "noinline", "minsize", "optsize")
"""The attributes of support functions that rarely run, so that LLVM spends no time on them."""

_NO_NAMES = ArrayAttr[StringAttr]([])
_CORE_ATTRIBUTES = DictionaryAttr({"llvm.align": IntegerAttr(64, i64), "llvm.noalias": UnitAttr()})


@cache
def _function_properties(attributes: tuple[str, ...], linkage: str) -> dict[str, Attribute]:
    return {
        # The JIT would register unwind tables with libgcc, which can keep an entry of a freed
        # module. The next C++ exception anywhere in the process may then crash it.
        "passthrough": ArrayAttr(map(StringAttr, (*attributes, "nounwind"))),
        "CConv": llvm.CallingConventionAttr("ccc"),
        "linkage": llvm.LinkageAttr(linkage),
        "visibility_": IntegerAttr(0, i64),
    }


_VOID, _NOT_VARIADIC = llvm.LLVMVoidType(), NoneAttr()


def _function_type(inputs: Sequence[Attribute], output: Attribute | None) -> llvm.LLVMFunctionType:
    fields = {"inputs": unverified(ArrayAttr, data=tuple(inputs)), "output": output or _VOID}
    return unverified(llvm.LLVMFunctionType, **fields, variadic=_NOT_VARIADIC)


class ModuleContext:
    """The lowered module while it is being built."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.shared: SharedModule | None = None
        """Where shared support functions go. Without it, the module holds them itself.

        With it, the module is only ever printed, and its ops stay drafts.
        """
        self.on_complete: Callable[[ModuleContext, list[str]], None] = lambda *_: None
        """Is told of functions that can be compiled apart, once all that they call is written."""
        self.functions: dict[str, llvm.FuncOp] = {}
        self.tables: dict[str, llvm.GlobalOp] = {}
        self.sites: dict[abi.Site, int] = {}
        self.schedules: dict[str, abi.Schedule] = {}
        self.extensions: dict[Callable[[], Any], Any] = {}
        self.skipped = set[Operation]()
        """The ops that instrumentation stands in for."""

    def extension(self, cls: Callable[[], ExtensionT]) -> ExtensionT:
        """A feature's own state for the whole module: one instance of `cls`, made at first use."""
        if cls not in self.extensions:
            self.extensions[cls] = cls()
        return self.extensions[cls]

    def site_number(self, site: abi.Site) -> int:
        return self.sites.setdefault(site, len(self.sites) + 1)

    def instantiate(
        self,
        name: str,
        parameters: Sequence[Attribute],
        emit_body: Callable[..., Val | None],
        attributes: Sequence[str],
        *,
        shared: bool,
    ) -> llvm.FuncOp:
        """The support function `name`, which `emit_body` writes when it is first needed."""

        def define(module: ModuleContext) -> None:
            cx, arguments = module.define(name, parameters, attributes=attributes)
            cx.finish(result := emit_body(cx, *arguments))
            if result is not None:
                signature = _function_type(cx.entry.arg_types, result.type)
                module.functions[name].function_type = signature

        if name not in self.functions:
            if shared and self.shared:
                result = self.shared.provide(name, define)
                if name not in self.functions:
                    self.declare(name, [POINTER, *parameters], result, attributes=attributes)
            else:
                define(self)
        return self.functions[name]

    def declare(
        self,
        name: str,
        parameters: Sequence[Attribute],
        result: Attribute | None = None,
        *,
        attributes: Sequence[str] = (),
        body: Block | None = None,
        public: bool = False,
    ) -> llvm.FuncOp:
        """Adds a function. With no body it is one of libc's, or a shared support function."""
        linkage = "internal" if body and not public else "external"
        properties = {
            **_function_properties(tuple(attributes), linkage),
            "sym_name": unverified(StringAttr, data=name),
            "function_type": _function_type(tuple(parameters), result),
        }
        if body and self.target.cpu != HOST:
            properties["target_cpu"] = StringAttr(self.target.cpu)
            # Without a list of its own, a function would inherit the host's features.
            properties["target_features"] = llvm.TargetFeaturesAttr(
                ArrayAttr([StringAttr("+sse2")])
            )
        function = new_op(llvm.FuncOp, (), None, properties, [new_region(body)])
        self.functions[name] = function
        return function

    def define(
        self,
        name: str,
        parameters: Sequence[Attribute],
        result: Attribute | None = None,
        **options: Any,
    ) -> tuple["FunctionContext", list[Val]]:
        """Adds a function whose first parameter, before those given, is the core."""
        entry = new_block([POINTER, *parameters])
        self.declare(name, entry.arg_types, result, body=entry, **options)
        context = FunctionContext(self, entry)
        return context, [Val(context, argument) for argument in entry.args[1:]]


class SharedModule(ModuleContext):
    """The support functions that a kernel needs and that no earlier kernel has had compiled.

    They are compiled apart from the kernel and cached, so they cannot depend on it.
    `result_type_of` gives the result type, as text, of each function that is compiled already.
    """

    def __init__(self, target: Target, result_type_of: Callable[[str], str | None]) -> None:
        super().__init__(target)
        self.shared, self.result_type_of = self, result_type_of
        self.exports: list[str] = []
        self._is_defining = False

    def site_number(self, site: abi.Site) -> int:
        """A hash of the site, which is the same in every kernel and unlike a kernel's numbers."""
        digest = hashlib.sha256(repr(site.description.encode()).encode()).digest()
        return self.sites.setdefault(site, (1 << 62) | int.from_bytes(digest[:7]))

    def provide(self, name: str, define: Callable[[ModuleContext], None]) -> Attribute:
        """Defines a function here unless it is compiled already, and gives its result type."""
        if name not in self.functions and (text := self.result_type_of(name)) is not None:
            return _parsed_type(text)
        if name not in self.functions:
            first, is_nested = len(self.exports), self._is_defining
            self.exports.append(name)
            self._is_defining = True
            define(self)
            self._is_defining = is_nested
            if not is_nested:
                self.on_complete(self, self.exports[first:])
        return self.functions[name].function_type.output


@cache
def _parsed_type(text: str) -> Attribute:
    context = Context()
    context.load_attr_or_type(llvm.LLVMPointerType)
    return _VOID if text == "!llvm.void" else Parser(context, text).parse_type()


class RegisterMemory:
    """The memory behind a function's register loads and stores: Vec memory, unless overridden."""

    CHECKS_WHOLE_ACCESSES: ClassVar[bool] = True
    """Whether unmasked accesses are checked here. If not, something else has checked them."""

    def __init__(self, cx: "FunctionContext") -> None:
        self.cx = cx

    def load(self, address: Val, type_: Attribute, alignment: int) -> Val:
        return self.cx.vec(address).load(type_, alignment)

    def store(self, address: Val, data: Val, active: Val | None) -> None:
        # LLVM scalarises masked stores of narrow lanes. No other core sees this memory, so blend.
        pointer = self.cx.vec(address)
        pointer.store(data if active is None else active.select(data, pointer.load(data.type)))


class FunctionContext(IRBuilder):
    """The builder of one function, whose first parameter `core` points at a core's memory."""

    def __init__(self, module: ModuleContext, entry: Block) -> None:
        super().__init__(entry)
        self.module = module
        self.target = module.target
        self.core = Val(self, entry.args[0])
        self.core_kind = Core.VECTOR
        self.schedule = abi.Schedule(1, together=False, stack_bytes=0)
        """The schedule of the kernel being lowered. Other functions never suspend their core."""
        self.op: Operation | None = None
        self.lowered: dict[SSAValue, Any] = {}
        self.memory = RegisterMemory(self)
        self.extensions: dict[Any, Any] = {}

    def extension(self, cls: Callable[[], ExtensionT]) -> ExtensionT:
        """A feature's own state for this function: one instance of `cls`, made at first use."""
        if cls not in self.extensions:
            self.extensions[cls] = cls()
        return self.extensions[cls]

    # Converting ops

    def lower_ops(self, ops: Iterable[Operation]) -> None:
        outer = self.op, self.location
        for op in filterfalse(self.module.skipped.__contains__, ops):
            self.op, self.location = op, op.location
            try:
                self.lower_op(op)
            except CompileError as error:
                error.position = error.position or position_of(op)
                raise
        self.op, self.location = outer

    def rule_for(self, op: Operation) -> Callable[..., Any] | None:
        return rules.find(type(op))

    def lower_op(self, op: Any) -> None:
        rule = self.rule_for(op)
        if rule is None:
            raise _no_rule_for(op)
        fields = [self._look_up(getattr(op, name)) for name, _ in op.get_irdl_definition().operands]
        results = rule(self, op, *fields)
        if len(op.results) == 1 and not isinstance(results, list):
            results = [results]
        if results or op.results:
            self.lowered.update(zip(op.results, results or (), strict=True))
        if is_arithmetic(type(op)) and not hints.ANY_NAN.is_on(op):
            for result in op.results:
                self.lowered[result] = with_canonical_nan(self.lowered[result], lane_dtype(result))

    def _look_up(self, field: Any) -> Any:
        if isinstance(field, tuple):
            return [self.lowered[value] for value in field]
        return None if field is None else self.lowered[field]

    def parts(self, originals: Iterable[SSAValue]) -> list[Val]:
        return [
            part for value in originals for part in types.split(value.type, self.lowered[value])
        ]

    def joined(self, originals: Iterable[SSAValue], parts: Iterable[Val]) -> list[Any]:
        remaining = iter(parts)
        return [types.join(value.type, remaining) for value in originals]

    def bind(self, originals: Sequence[SSAValue], parts: Iterable[Val]) -> None:
        self.lowered.update(zip(originals, self.joined(originals, parts), strict=True))

    # Calls

    def call(self, name: str, *arguments: Operand, result: Attribute | None = None) -> Any:
        operands, callee = [*map(self.index, arguments)], _callee(name, len(arguments))
        if result is not None:
            return self.value(llvm.CallOp, operands, result, callee)
        self.draft(llvm.CallOp, operands, callee)
        return None

    def function_pointer(self, name: str) -> Val:
        return Val(self, self.insert(llvm.AddressOfOp(name, POINTER)).result)

    def call_pointer(self, function: Val, *arguments: Val) -> None:
        self.draft(llvm.CallOp, (function, *arguments), call_properties(1 + len(arguments)))

    def call_libc(
        self,
        name: str,
        *arguments: Val,
        result: Attribute | None = None,
        attributes: Sequence[str] = (),
    ) -> Any:
        if name not in self.module.functions:
            self.module.declare(
                name, [value.type for value in arguments], result, attributes=attributes
            )
        return self.call(name, *arguments, result=result)

    def finish(self, result: Val | None = None) -> None:
        self.draft(llvm.ReturnOp, [] if result is None else [result])
        if not self.module.shared:
            complete(self.entry)
        # This context is part of a cycle, and what it holds would wait for the cycle collector.
        self._pool.clear()
        self._scalars.clear()
        self.lowered.clear()

    def promise_core_is_unshared(self, name: str) -> None:
        """Tells LLVM that no argument of function `name` points into the core's memory."""
        others = [DictionaryAttr({})] * (len(self.entry.args) - 1)
        self.module.functions[name].arg_attrs = ArrayAttr([_CORE_ATTRIBUTES, *others])

    # The core

    @property
    def header(self) -> abi.Core:
        return abi.Core(self.core)

    @property
    def state(self) -> abi.CoreState:
        return self.header.state

    @property
    def worker(self) -> abi.Worker:
        """What this host thread's cores share."""
        return abi.Worker(self.header.worker.load())

    def set_jump(self, buffer: Val) -> Val:
        """False at first; true when `long_jump` comes back here."""
        return self.call_libc("_setjmp", buffer, result=i32, attributes=["returns_twice"]).ne(0)

    def long_jump(self, buffer: Val) -> None:
        self.call_libc("_longjmp", buffer, self.constant(1, i32), attributes=["noreturn"])

    def vec(self, address: Operand) -> Val:
        """The pointer for an address in Vec memory, which the caller has checked."""
        return self.core.at(self.index(address) + abi.VEC_OFFSET)

    # Faults and warnings

    def site(self, description: str | abi.Description, op: Operation | None = None) -> Val:
        """The number of a site at `op` or the current op. A string is an `abi.Message`."""
        if isinstance(description, str):
            description = abi.Message(description)
        site = abi.Site(description, position_of(op or self.op))
        return self.constant(self.module.site_number(site))

    def require(
        self,
        condition: Val,
        message: str | abi.Message | Val,
        first: Operand = 0,
        second: Operand = 0,
    ) -> None:
        """Ends the launch unless `condition` holds. The two `i64` values go into the message."""

        def fail() -> None:
            _fault(self, message if isinstance(message, Val) else self.site(message), first, second)

        self.if_(~condition, fail)

    def warn(self, site: Val, first: Operand = 0, second: Operand = 0) -> None:
        """Warns, unless `site` is 0. The two `i64` values go into the message."""
        self.if_(site.ne(0), lambda: _warn(self, site, first, second))


def _symbol(name: str) -> SymbolRefAttr:
    root = unverified(StringAttr, data=name)
    return unverified(SymbolRefAttr, root_reference=root, nested_references=_NO_NAMES)


@lru_cache(maxsize=4096)
def _callee(name: str, arguments: int) -> dict[str, Attribute]:
    return {"callee": _symbol(name), **call_properties(arguments)}


def _no_rule_for(op: Operation) -> NotSupported:
    package, _, topic = type(op).__module__.rpartition(".")
    if package in ("pypto_mlir.dialects.vf", "pypto_mlir.dialects.pl", "pypto_mlir.dialects.simt"):
        return NotSupported(f"'{op.name}' has no rule in lowering/{op.dialect_name()}/{topic}.py")
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    return NotSupported(
        f"'{name}' cannot be lowered: host-pipeline takes vf and pl ops, scalar arith ops, "
        "scf.if, scf.for and scf.while"
    )


def _mangled(type_: Any) -> str:
    """A type as part of a symbol."""
    if type(type_) is IntegerType:
        return "l" if type_.width.data == 64 else f"i{type_.width.data}"
    if type(type_) is VectorType:
        element = type_.element_type
        lane = f"i{element.bitwidth}" if type(element) is IntegerType else element.name
        return f"v{type_.element_count()}{lane}"
    return "p" if type(type_) is llvm.LLVMPointerType else str(type_)


def support(
    *attributes: str, shared: bool = False
) -> Callable[[Callable[..., Val | None]], Callable[..., Any]]:
    """Makes a Python function that emits code into a run-time helper, which is emitted once.

    Positional arguments become its parameters. Keyword arguments stay compile-time values. Each
    combination of those, and of the parameters' types, gets a function of its own.

    One that is `shared` or `COLD` is compiled once for all kernels; see `SharedModule`. LLVM can
    then neither inline it nor specialise it for constant arguments.
    """

    def decorate(emit_body: Callable[..., Val | None]) -> Callable[..., Any]:
        # Two files may each have a function of the same name.
        file = emit_body.__module__.removeprefix("pypto_mlir.lowering.")
        stem = f"pypto.{file}.{emit_body.__name__.lstrip('_')}"

        @cache
        def keywords() -> dict[str, Any]:
            parameters = inspect.signature(emit_body).parameters.values()
            return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

        def call(cx: FunctionContext, *arguments: Operand, **options: Any) -> Any:
            operands = [*map(cx.index, arguments)]
            types = [value.type for value in operands]
            signature = "".join(map(_mangled, types)) or "v"
            defaults = keywords()
            assert options.keys() <= defaults.keys(), f"{stem} must declare its keywords"
            # In the order of the definition, so that a symbol stands for one set of keywords.
            name = ".".join([stem, *map(str, (defaults | options).values()), signature])
            function = cx.module.functions.get(name) or cx.module.instantiate(
                name,
                types,
                partial(emit_body, **options),
                attributes,
                shared=shared or "cold" in attributes,
            )
            output = function.function_type.output
            result_type = None if type(output) is llvm.LLVMVoidType else output
            return cx.call(name, cx.core, *operands, result=result_type)

        return call

    return decorate


def write_report(
    cx: FunctionContext, report: abi.Report, site: Val, first: Val, second: Val
) -> None:
    report.assign(site=site, core=cx.header.block_idx.load(), first=first, second=second)


@support("noreturn", *COLD)
def _fault(cx: FunctionContext, site: Val, first: Val, second: Val) -> None:
    """Records a fault and jumps to the entry point, so the code around a check is structured."""
    write_report(cx, cx.worker.fault, site, first, second)
    cx.long_jump(cx.worker.exit_jump)


@support(*COLD)
def _warn(cx: FunctionContext, site: Val, first: Val, second: Val) -> None:
    keep_warning(cx, site, lambda report: write_report(cx, report, site, first, second))


def keep_warning(cx: FunctionContext, site: Val, write: Callable[[abi.Report], None]) -> None:
    """Records a warning, if it is the first of its site."""
    counter, reports = cx.worker.warning_count, cx.worker.warnings
    count = counter.load()
    (is_new,) = cx.for_(
        0,
        count,
        1,
        lambda i, new: [new & reports[i].site.load().ne(site)],
        [count < abi.MAX_WARNINGS],
    )

    def append() -> None:
        write(reports[count])
        counter.store(count + 1)

    cx.if_(is_new, append)


def needs_pass(op: Operation, name: str) -> NotSupported:
    return NotSupported(f"this '{op.name}' is not legal for lowering; run {name} first")
