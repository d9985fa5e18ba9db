"""The base of every op: its syntax, construction, effects, placement and ways to refuse."""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntAttr, IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Dialect, Operation, SSAValue, Use
from xdsl.irdl import IRDLOperation, PropertyDef, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

from pypto_mlir.dialects import syntax
from pypto_mlir.dialects.accessors import replace_accessors
from pypto_mlir.dialects.construction import build
from pypto_mlir.dialects.dtypes import DataType, DTypes, listing
from pypto_mlir.dialects.effects import DeclaredEffects, Effects
from pypto_mlir.dialects.metaclasses import Nominal
from pypto_mlir.errors import CompileError, InvalidArgument, InvalidType

if TYPE_CHECKING:
    from pypto_mlir.dialects.placement import Core


class Violation(VerifyException):
    """A broken rule, and the class of `CompileError` that reports it to a kernel's author."""

    def __init__(self, message: str, category: type[CompileError] = InvalidArgument) -> None:
        super().__init__(message)
        self.category = category
        self.op: Operation | None = None
        """The op at fault, which need not be the one being verified."""


_OWN_RULES: dict[type, Callable[[Any], None]] = {}
"""The `verify_` of each op, as it is before `irdl_op_definition` adds the declared constraints."""


class Op(IRDLOperation, metaclass=Nominal):
    """An op of `vf`, `pl`, `simt` or `check`."""

    DTYPES: ClassVar[DTypes] = ()
    """The element types that the op takes, if it is restricted to some."""
    SOURCE_NAME: ClassVar[str] = ""
    """The language's name for the op, if it has another."""
    CORE: ClassVar["Core | None"] = None
    """The only kind of core that can execute the op, if its class alone decides that."""

    traits = traits_def(DeclaredEffects())

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        _OWN_RULES[cls] = cls.verify_

    def reverify(self) -> None:
        """`verify_`, for an op with the same types and properties as one that has passed it."""
        for trait in self.traits:
            trait.verify(self)
        _OWN_RULES[type(self)](self)

    def effects(self) -> Effects | None:
        """What the op reads, writes and allocates. An op that is not `Pure` overrides this."""
        return () if self.has_trait(NoMemoryEffect) else None

    def misplacement(self, core: "Core") -> str | None:
        """Why a core of this kind cannot execute the op, or None if it can.

        That is an error inside a section. Outside sections, such a core skips the op. The op need
        not have been verified; one that suits no core may answer None, and fail its verifier.
        """
        return self.only_on(self.CORE, core)

    def only_on(self, required: "Core | None", core: "Core") -> str | None:
        """The `misplacement` of an op that needs the `required` kind of core."""
        if required is None or required is core:
            return None
        kind = required.name.lower()
        return f"'{self.name}' runs on a {kind} core; move it into pl.section_{kind}()"

    @property
    def source_name(self) -> str:
        """The name that a diagnostic gives: that of the call in the kernel's source."""
        return self.SOURCE_NAME or self.name

    @classmethod
    def make(
        cls, *operands: Any, to: Attribute | list[Attribute] | None = None, **named: Any
    ) -> Self:
        """Builds the op with result type(s) `to`.

        Operands go by position or name, properties by name and as plain Python values.
        """
        definition = cls.get_irdl_definition()
        fields = [*operands]
        fields += [named.pop(name, None) for name, _ in definition.operands[len(operands) :]]
        types: Any = to if type(to) is list else [] if to is None else [to]
        properties = {
            name: _as_attribute(value, definition.properties[name])
            for name, value in named.items()
            if value is not None and value is not False
        }
        return build(cls, fields, types, properties)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return syntax.parse_op(cls, parser)

    def print(self, printer: Printer) -> None:
        syntax.print_op(self, printer)

    def reject(self, complaint: str, category: type[CompileError] = InvalidArgument) -> NoReturn:
        violation = Violation(f"'{self.name}' {complaint}", category)
        violation.op = self
        raise violation

    def verify_in_kernel(self, kernel: Any) -> None:
        """Checks the rules that depend on the whole of the finished kernel."""

    def check_dtype(self, dtype: DataType, allowed: DTypes = ()) -> None:
        allowed = allowed or self.DTYPES
        if dtype not in allowed:
            self.reject(
                f"does not take {dtype.keyword} ({dtype!r}); use one of {listing(allowed)}",
                InvalidType,
            )

    def check_type(self, role: str, value: SSAValue, expected: Attribute) -> None:
        if value.type != expected:
            self.reject(f"needs {expected} for its {role}, but got {value.type}", InvalidType)


_UNIT = UnitAttr()
_integer, _string = (
    lru_cache(maxsize=1024, typed=True)(IntAttr),
    lru_cache(maxsize=1024)(StringAttr),
)


def _as_attribute(value: Any, definition: PropertyDef) -> Attribute:
    if Attribute in type(value).__mro__:  # `isinstance` would ask each of its subclasses.
        return value
    match value:
        case True:
            return _UNIT
        case Enum():
            return syntax.attribute_class_of(definition)(value)  # pyright: ignore[reportCallIssue]
        case int():
            return _integer(value)
        case str():
            return _string(value)
        case _:
            return syntax.integers(value)


def constant_int(value: SSAValue) -> int | None:
    """The signed value of an integer `arith.constant`."""
    owner = value.owner
    if type(owner) is arith.ConstantOp and type(number := owner.value) is IntegerAttr:
        return number.value.data
    return None


def program_uses(value: SSAValue) -> list[Use]:
    """The uses of a value, but for those by `debug` ops, which must not change what it means."""
    return [use for use in value.uses if not use.operation.name.startswith("debug.")]


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def gather_dialect(name: str, namespace: Mapping[str, Any]) -> Dialect:
    """The dialect made of the classes in `namespace` whose names start with `name.`."""
    members = [
        member
        for member in dict.fromkeys(m for m in namespace.values() if isinstance(m, type))
        if str(vars(member).get("name", "")).startswith(f"{name}.")
    ]
    # When `issubclass` fails for an abstract base, it has first asked each of its subclasses.
    ops = [member for member in members if Operation in member.__mro__]
    for op in ops:
        replace_accessors(op)
    return Dialect(name, ops, [member for member in members if Attribute in member.__mro__])
