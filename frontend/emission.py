"""The builder that the frontend writes IR with. Each op is verified as it is inserted."""

import struct
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from xdsl.dialects.builtin import IntegerType, ModuleOp, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Op, ancestors
from pypto_mlir.dialects.builder import Builder, OpT, constant_op
from pypto_mlir.dialects.construction import new_op
from pypto_mlir.dialects.limits import MAX_NESTING
from pypto_mlir.dialects.locations import location_of
from pypto_mlir.dialects.placement import Core, FunctionKind
from pypto_mlir.dialects.verification import as_compile_error
from pypto_mlir.errors import CompileError, InvalidOperation, KernelWarning, NotSupported, Position
from pypto_mlir.frontend.observer import Observer

StateT = TypeVar("StateT")


class Marker(Operation):
    """A placeholder op, before which others may be inserted later. None is left in finished IR."""

    name = "pypto.marker"


@dataclass
class Iteration:
    """One translation of a kernel, as a step of a fixed-point iteration.

    The types that a loop carries are known only at its end. So a translation that assumed too
    narrow a type at the top records the widened one in `facts`, and is repeated.
    """

    module: ModuleOp
    facts: dict[Any, Any]
    """What the iterations so far have inferred: chiefly widened loop-carried types."""
    key_names: dict[str, Any]
    is_pipelined: bool = False
    release: str | None = None
    """The vendor's release that is pinned, if one is."""
    is_aicpu: bool = False
    observer: Observer | None = None
    """The tool that follows this translation. A trial has none."""
    has_new_facts: bool = False
    unresolved: CompileError | None = None
    """The first read of a variable whose type was not yet known."""
    statements: int = 0
    cores: list[Core] = field(default_factory=list)
    left_from_section: bool = False
    """Whether some section always jumps out, so that the walk missed code after it.

    The other kind of core does reach that code.
    """
    left_out: dict[Any, Core] = field(default_factory=dict)
    """The statements of common code that need the other core's names, and which core skips each."""
    warnings: dict[Hashable, KernelWarning] = field(default_factory=dict)
    structs: dict[str, pl.StructType] = field(default_factory=dict)
    functions: dict[Any, pl.FunctionOp] = field(default_factory=dict)
    """The specialisations of vector functions and SIMT entries."""
    _shared: dict[type, Any] = field(default_factory=dict)

    def trial(self, facts: dict[Any, Any]) -> "Iteration":
        """A throwaway translation of the same variant, which starts from `facts`."""
        settings = self.key_names, self.is_pipelined, self.release, self.is_aicpu
        return Iteration(ModuleOp([]), facts, *settings)

    def shared(self, cls: type[StateT]) -> StateT:
        """The instance of `cls` that all functions share, in which a topic keeps its state."""
        if cls not in self._shared:
            self._shared[cls] = cls()
        return self._shared[cls]


_current = ContextVar["Emitter"]("emitter")


def current_emitter() -> "Emitter | None":
    """The builder of the function being compiled, or None in host code."""
    return _current.get(None)


def emitter() -> "Emitter":
    """The builder of the function being compiled."""
    try:
        return _current.get()
    except LookupError:
        raise InvalidOperation("this operation works only inside a @pl.jit kernel") from None


def in_simt_code() -> bool:
    builder = current_emitter()
    return builder is not None and builder.kind is FunctionKind.SIMT


class Emitter(Builder):
    """The IR builder for one kernel section, one vector function or one SIMT function."""

    def __init__(self, iteration: Iteration, body: Block, core: Core, position: Position) -> None:
        super().__init__(InsertPoint.at_end(body))
        self.iteration = iteration
        self.core = core
        self.position = position
        self.kind: FunctionKind = getattr(body.parent_op(), "KIND", FunctionKind.KERNEL)
        self.in_section = self.kind is not FunctionKind.KERNEL
        self.section_owner: object = None
        """The frame whose `with` statement opened the current section."""
        self.in_constant_expression = False
        """Whether the walk is inside an expression that the vendor's compiler leaves to Python."""
        self._constants: dict[tuple[int | bytes, Attribute | int], SSAValue] = {}
        self._markers: list[Marker] = []
        self._verified: dict[Hashable, list[Attribute]] = {}
        self._locals: dict[type, Any] = {}
        self.deferred: list[Callable[[], None]] = []
        """Callbacks that need the whole function. They run at its end, before the markers go."""
        self.prologue = self.mark()

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
            for work in self.deferred:
                work()
        finally:
            _current.reset(token)
        for marker in self._markers:
            marker.detach()

    @contextmanager
    def constant_expression(self, is_one: bool = True) -> Iterator[None]:
        outer = self.in_constant_expression
        self.in_constant_expression = outer or is_one
        try:
            yield
        finally:
            self.in_constant_expression = outer

    def local(self, cls: type[StateT]) -> StateT:
        """This function's own instance of `cls`, in which a topic keeps its state."""
        if cls not in self._locals:
            self._locals[cls] = cls()
        return self._locals[cls]

    def mark(self) -> Marker:
        marker = super().insert(new_op(Marker, ()))
        self._markers.append(marker)
        return marker

    def sees(self, marker: Marker) -> bool:
        """Whether an earlier marker dominates this point, so that its values can be used here."""
        block = self.point.block
        while block is not None and block is not marker.parent:
            block = block.parent_block()
        return block is not None

    def insert(self, op: OpT) -> OpT:
        self.location = location_of(self.position)
        super().insert(op)
        if op.regions and sum(1 for _ in ancestors(op)) > MAX_NESTING:
            raise NotSupported(f"loops, branches and helpers may nest at most {MAX_NESTING} deep")
        if isinstance(op, Op):
            if not self.in_section and op.misplacement(self.core):
                return self._skip(op)
            try:
                self._verify(op)
            except VerifyException as error:
                raise as_compile_error(error, op) from None
        return op

    def _verify(self, op: Op) -> None:
        """Checks the declared constraints, which takes longest, once for each form of op."""
        parts = [value.type for value in (*op.operands, *op.results)] + [*op.properties.values()]
        form = (type(op), len(op.results), *op.properties, *map(id, parts))
        if form in self._verified and not (op.regions or op.attributes):
            op.reverify()
        else:
            op.verify_()
            self._verified[form] = parts  # They keep their identities their own.

    def _skip(self, op: Any) -> Any:
        """Removes an op of common code that this core cannot execute. Its result becomes zero."""
        op.detach()
        op.drop_all_references()
        return self.op(pl.ZeroOp, to=op.results[0].type) if op.results else op

    def constant(self, value: int | float, type_: Attribute = i64) -> SSAValue:
        bits = struct.pack("d", value) if isinstance(value, float) else value
        key = bits, type_.width.data if type(type_) is IntegerType else type_
        if key not in self._constants:
            with self.at(InsertPoint.before(self.prologue)):
                constant = self._constants[key] = self.insert(constant_op(value, type_)).result
            if isinstance(type_, IntegerType):
                constant.name_hint = f"c{value:d}" + ("" if type_ == i64 else f"_{type_}")
        return self._constants[key]

    def warn(self, message: str, position: Position | None = None) -> None:
        position = position or self.position
        self.iteration.warnings.setdefault((message, position), KernelWarning(message, position))
