"""Printing lowered IR in MLIR's generic form, several times faster than xDSL does."""

import re
from collections.abc import Collection, Container, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, IntegerType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.parsing import print_attribute
from pypto_mlir.lowering.backend.line_tables import LineTables
from pypto_mlir.passes.analysis.flow import reachable

_text = lru_cache(maxsize=4096)(print_attribute)
_PLAIN = re.compile(r"[\w.]+", re.ASCII)
_DEFAULTS = {
    "#arith.overflow<none>",
    "#arith.fastmath<none>",
    "#llvm.fastmath<none>",
    "#llvm.cconv<ccc>",
    "#llvm.tailcallkind<none>",
}
_EXTERNAL = llvm.LinkageAttr("external")


class _Printer:
    def __init__(self) -> None:
        self.values: dict[int, tuple[str, str]] = {}
        self._attributes: dict[int, tuple[str, Attribute]] = {}
        """By identity, as hashing an attribute takes long. Holding it keeps its `id` its own."""
        self._dictionaries: dict[tuple[str | int, ...], tuple[str, list[str]]] = {}
        self.locations: dict[Operation, str] = {}
        self.lines: list[str] = []
        self.symbols: set[str] = set()
        """The symbols that the printed ops refer to."""

    def attribute(self, attribute: Any) -> str:
        if known := self._attributes.get(id(attribute)):
            return known[0]
        if type(attribute) is IntegerAttr and type(attribute.type) is IntegerType:
            text = f"{attribute.value.data}:{self.attribute(attribute.type)}"
        elif (
            type(attribute) is SymbolRefAttr
            and not attribute.nested_references.data
            and _PLAIN.fullmatch(name := attribute.string_value())
        ):
            text = f'@"{name}"'
        elif type(attribute) is StringAttr and _PLAIN.fullmatch(attribute.data):
            text = f'"{attribute.data}"'
        else:
            text = _text(attribute)
        self._attributes[id(attribute)] = text, attribute
        return text

    def entries(self, dictionary: Mapping[str, Attribute]) -> str:
        return ",".join([f"{name}={self.attribute(value)}" for name, value in dictionary.items()])

    def _properties(self, op: Any) -> str:
        """Its properties, but for those that MLIR would only parse to find their defaults."""
        properties = op.properties
        if (
            known := self._dictionaries.get(key := (*properties, *map(id, properties.values())))
        ) is None:
            texts = {name: self.attribute(value) for name, value in properties.items()}
            entries = ",".join(
                f"{name}={text}" for name, text in texts.items() if text not in _DEFAULTS
            )
            symbols = [
                v.root_reference.data for v in properties.values() if type(v) is SymbolRefAttr
            ]
            known = self._dictionaries[key] = entries and f"<{{{entries}}}>", symbols
        self.symbols.update(known[1])
        return known[0]

    def _define(self, value: SSAValue) -> tuple[str, str]:
        """The name and the type of a new value."""
        texts = self.values[id(value)] = f"%{len(self.values)}", self.attribute(value.type)
        return texts

    def op(self, op: Any) -> None:
        location = self.locations.get(op, "") if self.locations else ""
        operands = inputs = line = outputs = ""
        for operand in op._operands:  # The public view of them is slow.
            name, type_ = self.values[id(operand)]
            operands, inputs = f"{operands},{name}", f"{inputs},{type_}"
        for result in op.results:
            name, type_ = self._define(result)
            line, outputs = f"{line},{name}", f"{outputs},{type_}"
        line = f'{line[1:]}{line and "="}"{op.name}"({operands[1:]})'
        if op.properties:
            line += self._properties(op)
        if op.regions:
            line += "({"
            for region in op.regions:
                self.lines.append(line)
                for block in region.blocks:
                    self.block(block, location)
                line = "},{"
            line = "})"
        if op.attributes:
            line += f"{{{self.entries(op.attributes)}}}"
        self.lines.append(f"{line}:({inputs[1:]})->({outputs[1:]}){location}")

    def block(self, block: Block, location: str = "") -> None:
        # An argument with no location would get its place in this text.
        arguments = ",".join(":".join(self._define(value)) + location for value in block.args)
        self.lines.append(f"^entry({arguments}):")
        op = block.first_op
        while op is not None:
            self.op(op)
            op = op.next_op


def module_text(module: ModuleOp, *, locations: bool) -> str:
    printer, tables = _Printer(), LineTables()
    with deep_recursion():
        for op in module.ops:
            if locations and isinstance(op, llvm.FuncOp) and op.body.blocks:
                printer.locations = tables.locations_in(op)
            printer.op(op)
    return "\n".join([*tables.definitions(), *printer.lines])


class _Body(NamedTuple):
    lines: list[str]
    symbols: set[str]


class Parts:
    """Prints parts of a module, which may still be growing, as modules that link to each other.

    A part defines its roots, which it exports, and has its own copy of all else that they reach.
    """

    def __init__(self, symbols: Mapping[str, Operation], roots: Container[str]) -> None:
        """`roots` has those of all parts."""
        self._symbols, self._roots = symbols, roots
        self._bodies: dict[str, _Body] = {}
        self._printer = _Printer()

    def _body(self, name: str) -> _Body:
        if name not in self._bodies:
            printer, op = self._printer, self._symbols[name]
            body = self._bodies[name] = _Body([], set())
            printer.lines, printer.symbols = body
            printer.values.clear()
            if isinstance(op, llvm.FuncOp):
                for block in op.body.blocks:
                    printer.block(block)
            else:
                printer.op(op)
        return self._bodies[name]

    def _contents(self, roots: Collection[str]) -> dict[str, list[str]]:
        """The lines of each symbol in a part. One that it only declares has none."""

        def body(name: str) -> _Body:
            is_elsewhere = name in self._roots and name not in roots
            return _Body([], set()) if is_elsewhere else self._body(name)

        names = reachable(roots, lambda name: body(name).symbols)
        return {name: body(name).lines for name in sorted(names)}

    def size(self, roots: Collection[str]) -> int:
        """About the number of ops in the part with these roots."""
        return sum(map(len, self._contents(roots).values()))

    def text(self, roots: Collection[str]) -> str:
        lines: list[str] = []
        for name, body in self._contents(roots).items():
            op = self._symbols[name]
            if isinstance(op, llvm.FuncOp):
                linkage = {"linkage": _EXTERNAL} if name in self._roots else {}
                properties = self._printer.entries(op.properties | linkage)
                lines += [f'"{op.name}"()<{{{properties}}}>({{', *body, "}):()->()"]
            else:
                lines += body
        return "\n".join(lines)
