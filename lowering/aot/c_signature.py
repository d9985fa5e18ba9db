"""The signature of a kernel in C. The header and the object are both made from this."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.locations import position_in, position_of
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.errors import InvalidArgument, NameNotFound, NotSupported, Position
from pypto_mlir.lowering.abi.arguments import dynamic_axes
from pypto_mlir.lowering.abi.launch import kernels_of, max_blocks
from pypto_mlir.lowering.aot.c_names import Scope, identifier
from pypto_mlir.passes.analysis.flow import written_parameters


class DeclaredParameter(Protocol):
    """A parameter as a kernel's source declares it."""

    @property
    def name(self) -> str: ...

    @property
    def annotation(self) -> object:
        """A `DataType` for a scalar, and anything else for other parameters."""


Declared = Mapping[str, Sequence[DeclaredParameter]]
"""The parameters of each kernel in Python. IR keeps neither a scalar's sign nor every name."""


class Status(IntEnum):
    """The result of an exported function."""

    OK = 0
    BAD_ARGUMENT = 1
    FAULT = 2
    NO_MEMORY = 3


class Argument(NamedTuple):
    """A kernel's parameter. C passes it as `c_name`, followed by its `sizes`."""

    name: str
    c_name: str
    sizes: list[str]
    """The names of a tensor's run-time extents, or that of a pointer's size in bytes."""
    type: Attribute
    scalar: DataType | None
    is_written: bool
    position: Position | None
    counts: str
    """What a scalar counts, if it is one of the sizes of a SIMT launch."""


class Function(NamedTuple):
    """The C function that launches a kernel."""

    kernel: str
    symbol: str
    error_symbol: str
    blocks_name: str
    arguments: list[Argument]
    struct_names: dict[pl.StructSpec, str]
    max_blocks: int
    has_cube: bool
    has_grid: bool
    """Whether its blocks are cores that share out a SIMT grid."""
    position: Position | None


def _size_suffixes(type_: Attribute) -> list[str]:
    if isinstance(type_, pl.TensorType):
        return [f"dim{axis}" for axis in dynamic_axes(type_)]
    return ["bytes"] if isinstance(type_, pl.PtrType) else []


def _arguments(
    kernel: pl.KernelOp, declared: Sequence[DeclaredParameter], scope: Scope
) -> list[Argument]:
    for op in ops_of_type(kernel, pl.DynamicInputPtrOp):
        raise NotSupported(
            "pl.dynamic_input_ptr is not supported in an object, which cannot tell whether a raw "
            "address is safe; give each tensor a parameter",
            position_of(op),
        )
    values, written = kernel.body.block.args, written_parameters(kernel)
    names = [p.name for p in declared] or [v.name_hint or f"arg{v.index}" for v in values]
    roles = {
        size: f"{owner} along {axis}"
        for op in ops_of_type(kernel, simt.LaunchOp)
        for owner, sizes in (("blocks of the grid", op.grid), ("threads of a block", op.threads))
        for axis, size in zip("xyz", sizes, strict=False)
    }
    arguments: list[Argument] = []
    for value, name, c_name in zip(values, names, scope.claim_all(names), strict=True):
        annotation = declared[value.index].annotation if declared else None
        arguments.append(
            Argument(
                name,
                c_name,
                [scope.claim(f"{name}_{suffix}") for suffix in _size_suffixes(value.type)],
                value.type,
                annotation if isinstance(annotation, DataType) else scalar_dtype(value.type),
                value.index in written,
                position_in(value.location) or position_of(kernel),
                roles.get(value, ""),
            )
        )
    return arguments


def _function(
    kernel: pl.KernelOp, symbol: str, declared: Sequence[DeclaredParameter], file_scope: Scope
) -> Function:
    specs = (t.data for t in kernel.body.block.arg_types if isinstance(t, pl.StructType))
    stem = symbol.removesuffix("_")
    error_symbol = file_scope.claim(f"{stem}_error")
    struct_names = {spec: file_scope.claim(f"{stem}_{spec.name}") for spec in dict.fromkeys(specs)}
    scope = Scope(*struct_names.values())
    arguments = _arguments(kernel, declared, scope)
    return Function(
        kernel.sym_name.data,
        symbol,
        error_symbol,
        scope.claim("blocks"),
        arguments,
        struct_names,
        max_blocks(kernel),
        Core.CUBE in kernel.cores,
        any(op.grid for op in ops_of_type(kernel, simt.LaunchOp)),
        position_of(kernel),
    )


def functions_of(
    module: ModuleOp, symbol: str | None = None, declared: Declared | None = None
) -> list[Function]:
    """The function of each kernel of a module before lowering. `symbol` renames the only one."""
    kernels = kernels_of(module)
    if not kernels:
        raise NameNotFound("there is no 'pl.kernel' to make a C function of")
    if symbol is not None and len(kernels) > 1:
        raise InvalidArgument(f"a symbol names one kernel; choose among {', '.join(kernels)}")
    if symbol is not None and (free := identifier(symbol, is_global=True)) != symbol:
        raise InvalidArgument(f"{symbol!r} is not free as the name of a C function; try {free!r}")
    scope = Scope(is_global=True)
    symbols = scope.claim_all([symbol] if symbol else list(kernels))
    return [
        _function(kernel, chosen, (declared or {}).get(name, ()), scope)
        for (name, kernel), chosen in zip(kernels.items(), symbols, strict=True)
    ]
