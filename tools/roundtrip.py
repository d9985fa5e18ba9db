"""`--verify-roundtrip`: a module must come back the same from its custom and its generic text."""

from collections.abc import Iterator
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnknownLoc, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.parsing import parse_module, print_attribute, print_module
from pypto_mlir.errors import CompileError

_ZERO = IntegerAttr(0, i64)
_UNDECLARED_DEFAULTS = {
    "llvm.func": {"unnamed_addr": _ZERO},
    "llvm.store": {"ordering": _ZERO},
}
"""The optional properties that xDSL's custom parsers fill in."""


def _numbering(module: ModuleOp) -> dict[SSAValue | Block, int]:
    """A number for each value and block, which is the same in modules of the same structure."""
    nodes: list[SSAValue | Block] = []
    for op in module.walk():
        nodes += op.results
        for block in (block for region in op.regions for block in region.blocks):
            nodes += (block, *block.args)
    return {node: number for number, node in enumerate(nodes)}


def _attributes(op: Operation) -> dict[str, tuple[Attribute, str]]:
    """An op's attributes and properties, which MLIR reads alike, with their text.

    Neither says all: 0.0 equals -0.0, and a printer may leave something out.
    """
    every = {**_UNDECLARED_DEFAULTS.get(op.name, {}), **op.attributes, **op.properties}
    return {name: (value, print_attribute(value)) for name, value in every.items()}


def _descriptions(module: ModuleOp) -> Iterator[tuple[Operation, dict[str, Any]]]:
    """Each op with all that defines it. xDSL's own comparison ignores the types of results."""
    numbers = _numbering(module)
    for op in module.walk():
        description = {
            "name": op.name,
            "operands": [numbers[operand] for operand in op.operands],
            "result types": op.result_types,
            "attributes": _attributes(op),
            "successors": [numbers[block] for block in op.successors],
            "regions": [
                [(block.arg_types, len(block.ops)) for block in region.blocks]
                for region in op.regions
            ],
        }
        yield op, description


def _check_form(module: ModuleOp, context: Context, form: str) -> None:
    text = print_module(module, generic=form == "generic", locations=True)
    try:
        again = parse_module(text, f"<{form} form>", context)
    except CompileError as error:
        line = text.split("\n")[error.position.line - 1].strip() if error.position else ""
        raise CompileError(
            f"the {form} form does not round-trip: {error.message}", notes=[f"note: in `{line}`"]
        ) from None
    # Ops that differ in number have first differed in the regions of their parent.
    for (op, before), (copy, after) in zip(
        _descriptions(module), _descriptions(again), strict=True
    ):
        changed = [aspect for aspect in before if before[aspect] != after[aspect]]
        # The parser gives a location to every op that is written out, but not to an implicit one.
        is_located = not any(isinstance(side.location, UnknownLoc) for side in (op, copy))
        if is_located and op.location != copy.location:
            changed.append("location")
        if changed:
            raise CompileError(
                f"the {form} form of '{op.name}' does not round-trip: it changes the "
                f"{' and the '.join(changed)}",
                position_of(op),
            )


def verify_roundtrip(module: ModuleOp, context: Context) -> None:
    """Raises `CompileError` at the first op of a valid module that printing and parsing changes."""
    for form in ("custom", "generic"):
        _check_form(module, context, form)
