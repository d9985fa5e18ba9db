"""Loops and early exits as the language has them. Branches are `scf.if`.

None of these ops has results: values leave a body through cells.
"""

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from pypto_mlir.dialects.base import Op, ancestors, constant_int
from pypto_mlir.dialects.effects import CONTROL, MAY_FAULT, Effects, nested_effects
from pypto_mlir.dialects.pl.kernel import parse_body, print_body
from pypto_mlir.dialects.placement import in_simt_function, in_vector_function
from pypto_mlir.dialects.syntax import parse_value
from pypto_mlir.dialects.warps import INDEX, check_warps
from pypto_mlir.errors import InvalidOperation, OutOfRange


class RangeOp(Op, ABC):
    """An op on the three arguments of `pl.range`."""

    start = operand_def(INDEX)
    stop = operand_def(INDEX)
    step = operand_def(INDEX)

    @property
    def counter_limits(self) -> tuple[int, int]:
        """The lowest and highest value of the loop counter, a `ui16` in a vector function."""
        return (0, 0xFFFF) if in_vector_function(self) else (-(1 << 63), (1 << 63) - 1)

    @property
    def domain(self) -> str:
        if in_simt_function(self):
            return "in a SIMT function"
        return "in a vector function" if in_vector_function(self) else "in a kernel"

    def verify_(self) -> None:
        check_warps(self)
        lowest, highest = self.counter_limits
        start, stop, step = map(constant_int, (self.start, self.stop, self.step))
        for role, value, least in (
            ("start", start, lowest),
            ("stop", stop, lowest),
            ("step", step, 1),
        ):
            if value is not None and not least <= value <= highest:
                self.reject(
                    f"has {role} {value}, but {self.domain} the {role} of pl.range must be in "
                    f"[{least}, {highest}]",
                    OutOfRange,
                )
        if start is None or stop is None or step is None or start >= stop:
            return
        trips = (stop - start + step - 1) // step
        if (end := start + trips * step) > highest:
            self.reject(
                f"reaches {end} with its last increment, but {self.domain} the counter of "
                f"pl.range overflows above {highest}; lower the stop or the step",
                OutOfRange,
            )


@irdl_op_definition
class ForOp(RangeOp):
    """A loop over `pl.range(start, stop, step)`.

    The step is positive. In a vector function all three, and the counter after its last
    increment, are at most 65535 and not negative. Constants are checked here, the rest at run time.

    ```mlir
    pl.for %i = %start to %stop step %step { }
    ```
    """

    name = "pl.for"

    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    @classmethod
    def over(cls, bounds: Sequence[SSAValue], body: Region | None = None) -> Self:
        return cls.create(operands=bounds, regions=[body or Region(Block(arg_types=[i64]))])

    def verify_(self) -> None:
        if self.body.block.arg_types != (i64,):
            self.reject("needs one i64 block argument, its counter")
        super().verify_()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(i64)
        bounds: list[SSAValue] = []
        for separator in ("=", "to", "step"):
            parser.parse_characters(separator)
            bounds.append(parse_value(parser))
        return cls.over(bounds, parse_body(parser, [counter]))

    def print(self, printer: Printer) -> None:
        values = (self.body.block.args[0], *self.operands)
        for separator, value in zip((" ", " = ", " to ", " step "), values, strict=True):
            printer.print_string(separator)
            printer.print_ssa_value(value)
        print_body(printer, self.body)

    def effects(self) -> Effects:
        is_checked = all(constant_int(bound) is not None for bound in self.operands)
        return [*nested_effects(self), *(() if is_checked else [MAY_FAULT])]


@irdl_op_definition
class CheckRangeOp(RangeOp):
    """Faults unless its operands obey the rules of `pl.for`. `pl-structure-control` inserts it.

    ```mlir
    pl.check_range %start, %stop, %step
    ```
    """

    name = "pl.check_range"

    def effects(self) -> Effects:
        return [MAY_FAULT]


class _BodyOp(Op, ABC):
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        if self.body.block.args:
            self.reject("takes no block arguments")


@irdl_op_definition
class LoopOp(_BodyOp):
    """Repeats its body until a `pl.exit` leaves it.

    ```mlir
    pl.scope "break" { pl.loop { pl.exit "break" } }
    ```
    """

    name = "pl.loop"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parse_body(parser)])

    def print(self, printer: Printer) -> None:
        print_body(printer, self.body)

    def effects(self) -> Effects:
        return [*nested_effects(self), MAY_FAULT]


@irdl_op_definition
class ScopeOp(_BodyOp):
    """A labelled block that runs once, and that a `pl.exit` can leave.

    Around a loop it serves `break`, inside one `continue`.

    ```mlir
    pl.scope "return" { }
    ```
    """

    name = "pl.scope"

    label = prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = StringAttr(parser.parse_str_literal())
        return cls.create(properties={"label": label}, regions=[parse_body(parser)])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.label}")
        print_body(printer, self.body)

    def effects(self) -> Effects:
        return nested_effects(self)


@irdl_op_definition
class ExitOp(Op):
    """Continues after the innermost enclosing `pl.scope` that has this label.

    ```mlir
    pl.scope "continue" { pl.exit "continue" }
    ```
    """

    name = "pl.exit"

    label = prop_def(StringAttr)

    @property
    def path(self) -> list[Operation]:
        """The ops that this leaves, innermost first; the last is its scope."""
        left: list[Operation] = []
        for parent in ancestors(self):
            left.append(parent)
            if isinstance(parent, ScopeOp) and parent.label == self.label:
                return left
        self.reject(f"is not inside a 'pl.scope' labelled {self.label}", InvalidOperation)

    def verify_(self) -> None:
        for parent in self.path:
            if parent.results or parent.name in ("scf.for", "scf.while"):
                self.reject(
                    f"cannot leave this '{parent.name}'; use 'pl.for' or 'pl.loop', and pass "
                    "values through cells",
                    InvalidOperation,
                )
        if self.next_op and not self.next_op.has_trait(IsTerminator):
            self.reject("must end its block: the ops after it could never run", InvalidOperation)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.make(label=parser.parse_str_literal())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.label}")

    def effects(self) -> Effects:
        return [CONTROL.write()]
