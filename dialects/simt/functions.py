"""SIMT functions, and their launch from a kernel."""

import math
from dataclasses import replace
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import IntAttr, ModuleOp, SymbolRefAttr, UnitAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import SymbolTable

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.effects import (
    GLOBAL_MEMORY,
    MAY_FAULT,
    ON_CHIP_MEMORY,
    OUTPUT,
    SYNCHRONIZATION,
    TILE_DESCRIPTORS,
    Effects,
    nested_effects,
)
from pypto_mlir.dialects.placement import Core, FunctionKind, InKernel, function_kind
from pypto_mlir.dialects.simt.sync import BarrierOp, PollOp, Scope
from pypto_mlir.dialects.syntax import parse_value
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import (
    InvalidFormat,
    InvalidOperation,
    InvalidShape,
    InvalidTile,
    InvalidType,
    NotSupported,
    OutOfRange,
)

MAX_THREADS = 2048
MAX_GRID_BLOCKS = 65535
RESIDENT_BLOCKS = 64
"""The most blocks of a grid that are alive together, and so can meet at a barrier."""
TILE_LIMIT = 216 * 1024
"""Where in Vec memory the cache for the threads' accesses to global memory starts, at most."""

_SCALAR_OPS = (
    *(pl.ForOp, pl.LoopOp, pl.ScopeOp, pl.ExitOp, pl.CheckRangeOp, pl.PollOp),
    *(pl.CellOp, pl.GetOp, pl.SetOp, pl.ZeroOp),
    *(pl.ScalarOp, pl.CheckIndexOp, pl.LookupOp, pl.ValidShapeOp),
)
"""The ops of `pl` that a thread may run."""


def is_container(type_: Attribute) -> bool:
    return isinstance(type_, pl.TensorType | pl.TileType)


@irdl_op_definition
class FuncOp(pl.FunctionOp):
    """What each thread of a block runs. A block has at most `max_threads` threads.

    It takes scalars, of which each thread gets a copy, tensors of constant shape, and Vec tiles,
    which are the block's shared memory. Of `pl` it may hold control flow, cells, scalar ops,
    `pl.lookup` and `pl.valid_shape`. `simt-vectorize` marks it `vectorized`: it is then what each
    warp runs.

    ```mlir
    simt.func @fill(%out: !pl.tensor<256xi32>, %value: i32) max_threads(256) { }
    ```
    """

    name = "simt.func"
    KIND: ClassVar = FunctionKind.SIMT

    max_threads = prop_def(IntAttr)
    vectorized = opt_prop_def(UnitAttr)

    @property
    def has_grid_barrier(self) -> bool:
        return any(isinstance(op, BarrierOp) and op.scope.data is Scope.GRID for op in ops_in(self))

    @property
    def waits_for_other_blocks(self) -> bool:
        return self.has_grid_barrier or any(isinstance(op, PollOp) for op in ops_in(self))

    def verify_(self) -> None:
        super().verify_()
        if not 1 <= (limit := self.max_threads.data) <= MAX_THREADS:
            self.reject(f"has max_threads {limit}, which must be in [1, {MAX_THREADS}]", OutOfRange)
        for type_ in self.body.block.arg_types:
            self._verify_parameter(type_)
        for op in ops_in(self.body):
            if op.dialect_name() == "pl" and not isinstance(op, _SCALAR_OPS):
                cast(Op, op).reject("is not supported in a SIMT function", NotSupported)

    def _verify_parameter(self, type_: Attribute) -> None:
        if not isinstance(type_, pl.TensorType | pl.TileType):
            if not scalar_dtype(type_):
                self.reject(f"takes scalars, tensors and Vec tiles, not {type_}", InvalidType)
            return
        if type_.dtype.width < 8:
            self.reject(f"takes elements of 8 bits or more, not those of {type_}", InvalidType)
        if isinstance(type_, pl.TileType):
            if type_.space is not pl.MemorySpace.Vec:
                self.reject(f"takes tiles in Vec memory, not {type_}", InvalidTile)
            layout = type_.data.effective_layout
        else:
            if not type_.shape or None in type_.shape:
                self.reject(
                    f"takes tensors of one or more constant extents, not {type_}; declare them "
                    "pl.STATIC, or pass a pl.make_tensor view",
                    InvalidShape,
                )
            layout = type_.data.layout
        if layout is not pl.TensorLayout.ND:
            self.reject(f"takes the layout ND, not the {layout.name} of {type_}", InvalidFormat)

    @classmethod
    def parse_options(cls, parser: Parser) -> dict[str, Attribute]:
        parser.parse_keyword("max_threads")
        with parser.in_parens():
            limit = IntAttr(parser.parse_integer(allow_boolean=False))
        options: dict[str, Attribute] = {"max_threads": limit}
        if parser.parse_optional_keyword("vectorized"):
            options["vectorized"] = UnitAttr()
        return options

    def print_options(self, printer: Printer) -> None:
        printer.print_string(f" max_threads({self.max_threads.data})")
        printer.print_string(" vectorized" if self.vectorized else "")


def thread_functions(module: ModuleOp) -> list[FuncOp]:
    """The SIMT functions that are still written for one thread."""
    return [op for op in module.ops if isinstance(op, FuncOp) and not op.vectorized]


@irdl_op_definition
class LaunchOp(pl.PipedOp):
    """Runs blocks of threads to their end, as one op on pipe V.

    `threads` has the three sizes of a block. Without `grid` the core runs one block, whose index
    is the core's own. With it, all cores of the kernel's launch run the op, and share out a grid
    of those three sizes, of at most 65535 blocks. A kernel that does so gets up to 64 cores.

    Sizes that are not constant are checked at run time.

    ```mlir
    simt.launch @fill(%out, %value) threads(%c256, %c1, %c1)
    simt.launch @fill(%out, %value) threads(%x, %y, %z) grid(%columns, %rows, %c1)
    ```
    """

    name = "simt.launch"

    callee = prop_def(SymbolRefAttr)
    arguments = var_operand_def()
    threads = var_operand_def(i64)
    grid = var_operand_def(i64)

    CORE: ClassVar = Core.VECTOR
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(InKernel())

    @property
    def function(self) -> FuncOp:
        return cast(FuncOp, SymbolTable.lookup_symbol(self, self.callee))

    def verify_(self) -> None:
        function = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(function, FuncOp) or not function.body.blocks:
            self.reject(f"names {self.callee}, which is not a SIMT function")
        given = tuple(argument.type for argument in self.arguments)
        if (expected := function.body.block.arg_types) != given:
            self.reject(
                f"passes ({', '.join(map(str, given))}), but {self.callee} takes "
                f"({', '.join(map(str, expected))})",
                InvalidType,
            )
        self._verify_sizes("threads", self.threads, function.max_threads.data, "max_threads")
        if self.grid:
            self._verify_sizes("blocks", self.grid, MAX_GRID_BLOCKS, "the limit of a grid")
        elif function.has_grid_barrier:
            self.reject(f"has no grid, but {self.callee} waits for one", InvalidOperation)

    def _verify_sizes(self, unit: str, sizes: tuple[SSAValue, ...], limit: int, name: str) -> None:
        if len(sizes) != 3:
            self.reject(f"takes three sizes for its {unit}, not {len(sizes)}", InvalidShape)
        known = [size for size in map(constant_int, sizes) if size is not None]
        if min(known, default=1) < 1:
            self.reject(f"has the size {min(known)} for its {unit}; each is at least 1", OutOfRange)
        if (count := math.prod(known)) > limit:
            self.reject(f"starts {count} {unit}, which exceeds {name}, {limit}", OutOfRange)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def values() -> list[SSAValue]:
            return parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parse_value(parser)
            )

        callee, arguments = SymbolRefAttr(parser.parse_symbol_name()), values()
        parser.parse_keyword("threads")
        threads, grid = values(), values() if parser.parse_optional_keyword("grid") else []
        op = cls.make(arguments, threads, grid, callee=callee)
        op.attributes |= parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.arguments)
        printer.print_string(" threads")
        printer.print_operands(self.threads)
        if self.grid:
            printer.print_string(" grid")
            printer.print_operands(self.grid)
        printer.print_op_attributes(self.attributes)

    def effects(self) -> Effects | None:
        function = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(function, FuncOp) or function_kind(self) is FunctionKind.SIMT:
            return None  # The launch is invalid, and may even be recursive.
        return [MAY_FAULT, *self._effects_of(function)]

    def _effects_of(self, function: FuncOp) -> Effects:
        """The threads' effects on what outlives them, as happening through the arguments."""
        passed = dict(zip(function.body.block.args, self.arguments, strict=True))
        for effect in set(nested_effects(function)):
            if effect.resource in (SYNCHRONIZATION, OUTPUT):
                yield effect
            elif effect.resource in (GLOBAL_MEMORY, ON_CHIP_MEMORY, TILE_DESCRIPTORS):
                # A variable may hold any argument of its type.
                through = [
                    argument
                    for parameter, argument in passed.items()
                    if effect.value is parameter
                    or (effect.value not in passed and _may_hold(effect.value, parameter))
                ]
                yield from (replace(effect, value=argument) for argument in through)


def _may_hold(variable: object, parameter: SSAValue) -> bool:
    if isinstance(variable, SSAValue):
        return variable.type == parameter.type
    return is_container(parameter.type)
