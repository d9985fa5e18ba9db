"""Kernels, vector functions, sections and the position of a core."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, UnitAttr, i64
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsolatedFromAbove,
    NoTerminator,
    Pure,
    SymbolOpInterface,
    SymbolTable,
)

from pypto_mlir.dialects.attributes import KeywordAttr, keyword_of, parse_keyword
from pypto_mlir.dialects.base import Op, ancestors
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.effects import (
    CONTROL,
    ON_CHIP_MEMORY,
    SPECIAL_REGISTERS,
    VARIABLES,
    Effects,
    nested_effects,
)
from pypto_mlir.dialects.pl.arrays import ArrayType
from pypto_mlir.dialects.pl.pipes import PipedOp
from pypto_mlir.dialects.pl.structs import StructType
from pypto_mlir.dialects.pl.types import MemorySpace, PtrType, TensorType, TileGroupType, TileType
from pypto_mlir.dialects.placement import Core, FunctionKind, InKernel, core_of, function_kind
from pypto_mlir.dialects.syntax import parse_value
from pypto_mlir.errors import InvalidOperation, InvalidType, NotSupported

ASCEND_950 = ("a5", "3510")
_ASCEND_960 = "9201"
_COMPANIONS = ("inspector", "map")
_KERNEL_FLAGS = ("auto_mutex", "aicpu")


@irdl_attr_definition
class CoreAttr(KeywordAttr[Core]):
    name = "pl.core"


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    """Parses a single-block region with no terminator."""
    return parser.parse_region(arguments)


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_empty_block=False)


def _parse_parameter(parser: Parser) -> Parser.Argument:
    parameter = parser.parse_argument()
    parameter.location = parser.parse_optional_location()
    return parameter


class FunctionOp(Op, ABC):
    """A named body whose parameters are its block's arguments. It returns nothing."""

    KIND: ClassVar[FunctionKind]

    sym_name = prop_def(StringAttr)
    arch = opt_prop_def(StringAttr)
    body = region_def("single_block")

    traits = traits_def(
        HasParent(ModuleOp), IsolatedFromAbove(), NoTerminator(), SymbolOpInterface()
    )

    @classmethod
    def declare(
        cls, name: str, types: Sequence[Attribute], arch: str | None = None, **options: Attribute
    ) -> Self:
        named = {"sym_name": StringAttr(name), "arch": StringAttr(arch) if arch else None}
        return cls.build(properties=named | options, regions=[Region(Block(arg_types=types))])

    def verify_(self) -> None:
        if self.arch and self.arch.data == _ASCEND_960:
            self.reject(
                f"targets the Ascend 960 ('{_ASCEND_960}'), which has one vector core for each "
                "cube core; only the Ascend 950 ('3510') is supported",
                NotSupported,
            )
        if self.arch and self.arch.data.lower() not in ASCEND_950:
            self.reject(
                f"targets '{self.arch.data}', but only the Ascend 950 ('a5') is supported: "
                "A2 and A3 chips have neither these register ops nor this kernel language",
                NotSupported,
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"sym_name": parser.parse_symbol_name()}
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: _parse_parameter(parser)
        )
        if parser.parse_optional_keyword("arch"):
            with parser.in_parens():
                properties["arch"] = StringAttr(parser.parse_str_literal())
        properties |= cls.parse_options(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            properties=properties,
            attributes=attributes.data if attributes else {},
            regions=[parse_body(parser, arguments)],
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            printer.print_list(self.body.block.args, printer.print_block_argument)
        if self.arch:
            printer.print_string(f" arch({self.arch})")
        self.print_options(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.body)

    @classmethod
    @abstractmethod
    def parse_options(cls, parser: Parser) -> dict[str, Attribute]:
        """Parses the properties of this kind of function, which follow `arch`."""

    @abstractmethod
    def print_options(self, printer: Printer) -> None: ...

    def effects(self) -> Effects:
        """A definition does nothing where it stands."""
        return []


@irdl_op_definition
class KernelOp(FunctionOp):
    """A function that the host launches. Every core of every block runs its body from the top.

    The sections in the body decide which cores start; with none, vector cores do. Parameters
    are tensors, pointers, scalars and structs of tiling data.

    With `auto_mutex`, each op on tiles holds their mutex ids while it runs; `pl-auto-mutex` spells
    that out. With `aicpu` it is scalar code for the AI CPU, with no tiles and no tiling data, and
    every launch has one block.

    ```mlir
    pl.kernel @scale(%x: !pl.tensor<?x64xf16>, %n: i32) arch("a5") auto_mutex { }
    ```
    """

    name = "pl.kernel"
    KIND: ClassVar = FunctionKind.KERNEL

    auto_mutex = opt_prop_def(UnitAttr)
    aicpu = opt_prop_def(UnitAttr)

    @property
    def cores(self) -> list[Core]:
        """The kinds of core that a launch starts."""
        present = [op.properties.get("core") for op in self.walk() if isinstance(op, SectionOp)]
        return [core for core in Core if CoreAttr(core) in present] or [Core.VECTOR]

    def verify_(self) -> None:
        super().verify_()
        for parameter in self.body.block.args:
            if not (
                isinstance(parameter.type, TensorType | PtrType | StructType)
                or scalar_dtype(parameter.type)
            ):
                self.reject(f"takes tensors and scalars, not {parameter.type}", InvalidType)
        for op in self.body.walk():
            if isinstance(op, Op):
                op.verify_in_kernel(self)
        if self.aicpu:
            self._verify_for_ai_cpu()

    @classmethod
    def parse_options(cls, parser: Parser) -> dict[str, Attribute]:
        return {flag: UnitAttr() for flag in _KERNEL_FLAGS if parser.parse_optional_keyword(flag)}

    def print_options(self, printer: Printer) -> None:
        printer.print_string("".join(f" {f}" for f in _KERNEL_FLAGS if f in self.properties))

    def _verify_for_ai_cpu(self) -> None:
        if any(isinstance(type_, StructType) for type_ in self.body.block.arg_types):
            self.reject(
                "is an AI-CPU kernel, which takes no tiling data; pass its fields as scalars",
                NotSupported,
            )
        types = (type_ for op in self.body.walk() for type_ in op.result_types)
        if Core.CUBE in self.cores or any(isinstance(t, TileType | TileGroupType) for t in types):
            self.reject("is an AI-CPU kernel, which has no tiles and no cube core", NotSupported)


@irdl_op_definition
class VectorFunctionOp(FunctionOp):
    """A function that computes on registers. It takes Vec tiles and scalars, and answers in tiles.

    With `inspector` it is the executor of an inspector/executor pair; see `vf-outline-inspectors`.
    With `map` it is elementwise; see `vf-outline-maps`.

    ```mlir
    pl.vector_function @body(%src: !pl.tile<1x128xui16, vec>, %count: i64) { }
    ```
    """

    name = "pl.vector_function"
    KIND: ClassVar = FunctionKind.VECTOR

    inspector = opt_prop_def(SymbolRefAttr)
    map = opt_prop_def(SymbolRefAttr)

    def verify_(self) -> None:
        super().verify_()
        for type_ in self.body.block.arg_types:
            if isinstance(type_, TensorType | PtrType | TileGroupType | ArrayType) or (
                isinstance(type_, TileType) and type_.space is not MemorySpace.Vec
            ):
                self.reject(
                    f"takes Vec tiles and scalars, not {type_}; pass a tile in Vec memory",
                    InvalidType,
                )
        for role, name in self.companions.items():
            other = SymbolTable.lookup_symbol(self, name)
            if (
                not (isinstance(other, VectorFunctionOp) and other.body.blocks)
                or other.body.block.arg_types != self.body.block.arg_types
            ):
                self.reject(
                    f"has the {role} {name}, which is not a vector function with the same "
                    "parameters"
                )

    @property
    def companions(self) -> dict[str, SymbolRefAttr]:
        """The functions that the optimiser has derived from this one, by their role."""
        return {role: name for role in _COMPANIONS if (name := getattr(self, role))}

    @classmethod
    def parse_options(cls, parser: Parser) -> dict[str, Attribute]:
        options: dict[str, Attribute] = {}
        for role in _COMPANIONS:
            if parser.parse_optional_keyword(role):
                with parser.in_parens():
                    options[role] = SymbolRefAttr(parser.parse_symbol_name())
        return options

    def print_options(self, printer: Printer) -> None:
        printer.print_string("".join(f" {role}({name})" for role, name in self.companions.items()))


def vector_functions(module: ModuleOp) -> dict[str, VectorFunctionOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, VectorFunctionOp)}


@irdl_op_definition
class CallOp(PipedOp):
    """Runs a vector function, as one op on pipe V.

    With `borrows` it may follow deferred copies, and so work on tensors in place of their tiles;
    see `pl-borrow-tiles`.

    ```mlir
    pl.call @body(%tile, %count)
    ```
    """

    name = "pl.call"

    callee = prop_def(SymbolRefAttr)
    arguments = var_operand_def()
    borrows = opt_prop_def(UnitAttr)

    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel())

    def verify_(self) -> None:
        function = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(function, VectorFunctionOp) or not function.body.blocks:
            self.reject(f"names {self.callee}, which is not a vector function")
        if (expected := function.body.block.arg_types) != tuple(self.operand_types):
            self.reject(
                f"passes ({', '.join(map(str, self.operand_types))}), but {self.callee} takes "
                f"({', '.join(map(str, expected))})",
                InvalidType,
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = SymbolRefAttr(parser.parse_symbol_name())
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parse_value(parser)
        )
        borrows = parser.parse_optional_keyword("borrows") is not None
        call = cls.make(arguments, callee=callee, borrows=borrows)
        call.attributes = parser.parse_optional_attr_dict()
        return call

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.arguments)
        if self.borrows:
            printer.print_string(" borrows")
        printer.print_op_attributes(self.attributes)

    def effects(self) -> Effects | None:
        function = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(function, VectorFunctionOp) or function_kind(self) is FunctionKind.VECTOR:
            return None  # The call is invalid, and may even be recursive.
        return [SPECIAL_REGISTERS.read(), *self._effects_of(function)]

    def _effects_of(self, function: VectorFunctionOp) -> Effects:
        """The callee's effects, as happening through the arguments."""
        passed: dict[Any, SSAValue] = dict(
            zip(function.body.block.args, self.arguments, strict=True)
        )
        tiles = [value for value in self.arguments if isinstance(value.type, TileType)]
        for effect in set(nested_effects(function)):
            if effect.value in passed:
                yield replace(effect, value=passed[effect.value])
            elif effect.resource == ON_CHIP_MEMORY:  # A pointer may come from any of the tiles.
                yield from (replace(effect, value=tile) for tile in tiles or [None])
            elif effect.value is None:
                yield effect
            elif not _is_local(effect.value):
                yield replace(effect, value=None)


def _is_local(value: Any) -> bool:
    """Whether a value of a vector function is state that the function itself allocates."""
    maker = value.owner
    return isinstance(maker, Op) and VARIABLES.allocate(value) in (maker.effects() or ())


@irdl_op_definition
class SectionOp(Op):
    """Code that only one kind of core, `vector` or `cube`, runs. Sections do not nest.

    ```mlir
    pl.section vector { }
    ```
    """

    name = "pl.section"

    core = prop_def(CoreAttr)
    body = region_def("single_block")

    traits = traits_def(InKernel(), NoTerminator())

    @classmethod
    def on(cls, core: Core, body: Region | None = None) -> Self:
        return cls.create(properties={"core": CoreAttr(core)}, regions=[body or Region(Block())])

    def verify_(self) -> None:
        if core_of(self):
            self.reject("cannot stand inside another section", InvalidOperation)
        if not any(isinstance(parent, KernelOp) for parent in ancestors(self)):
            self.reject("belongs in a 'pl.kernel'", InvalidOperation)
        if self.body.block.args:
            self.reject("takes no block arguments")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.on(parse_keyword(parser, Core), parse_body(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {keyword_of(self.core.data)}")
        print_body(printer, self.body)

    def effects(self) -> Effects:
        """Even an empty section starts a core."""
        return [*nested_effects(self), CONTROL.write()]


class CoreIndexOp(Op, ABC):
    """A number that tells the running core where it stands in the launch."""

    result = result_def(i64)

    traits = traits_def(InKernel(), Pure())


@irdl_op_definition
class GetBlockIdxOp(CoreIndexOp):
    """The number of the running block; for vector core `s` of a mixed block `b`, `2*b + s`."""

    name = "pl.get_block_idx"


@irdl_op_definition
class GetBlockNumOp(CoreIndexOp):
    """The number of blocks launched."""

    name = "pl.get_block_num"


@irdl_op_definition
class GetSubblockIdxOp(CoreIndexOp):
    """The core's number within its block: 0 or 1 on a mixed kernel's vector cores, otherwise 0."""

    name = "pl.get_subblock_idx"


@irdl_op_definition
class GetSubblockNumOp(CoreIndexOp):
    """The number of subblocks: 2 on the vector cores of a mixed kernel, otherwise 1."""

    name = "pl.get_subblock_num"
