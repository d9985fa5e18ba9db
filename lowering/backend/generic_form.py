"""Printing lowered IR in MLIR's generic form, several times faster than xDSL does."""

import re
from collections.abc import Collection, Container, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    Signedness,
    StringAttr,
    SymbolRefAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation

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
_NESTS_PER_BLOCK = 32
"""A long block is cut after this many `scf` ops. To convert one, MLIR moves all that follows it."""


class _Properties(NamedTuple):
    text: str
    symbols: list[str]
    dictionary: Mapping[str, Attribute]


class _Printer:
    def __init__(self) -> None:
        self.values: dict[int, tuple[str, str]] = {}
        self._attributes: dict[int, tuple[str, Attribute]] = {}
        """By identity, as hashing an attribute takes long. Holding it keeps its `id` its own."""
        self._dictionaries: dict[int, _Properties] = {}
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
        elif type(attribute) is IntegerType and attribute.signedness.data is Signedness.SIGNLESS:
            text = f"i{attribute.width.data}"
        elif type(attribute) is llvm.LLVMFunctionType and not attribute.is_variadic:
            output = self.attribute(attribute.output)
            text = f"!llvm.func<{output}({','.join(map(self.attribute, attribute.inputs))})>"
        elif type(attribute) is DenseIntOrFPElementsAttr and attribute.type.element_type != i1:
            text = f'dense<"0x{attribute.data.data.hex()}">:{self.attribute(attribute.type)}'
        elif (
            type(attribute) is DenseArrayBase
            and attribute.elt_type in (i32, i64)
            and len(attribute)
        ):
            integers: Any = attribute
            items = ",".join(map(str, integers.get_values()))
            text = f"array<{self.attribute(attribute.elt_type)}:{items}>"
        elif type(attribute) is StringAttr and _PLAIN.fullmatch(attribute.data):
            text = f'"{attribute.data}"'
        else:
            text = _text(attribute)
        self._attributes[id(attribute)] = text, attribute
        return text

    def entries(self, dictionary: Mapping[str, Attribute]) -> str:
        return ",".join([f"{name}={self.attribute(value)}" for name, value in dictionary.items()])

    def _properties(self, properties: Mapping[str, Any]) -> _Properties:
        """Leaves out those that MLIR would only parse to find their defaults."""
        entries = ",".join(
            f"{name}={text}"
            for name, value in properties.items()
            if (text := self.attribute(value)) not in _DEFAULTS
        )
        symbols = [v.root_reference.data for v in properties.values() if type(v) is SymbolRefAttr]
        known = _Properties(entries and f"<{{{entries}}}>", symbols, properties)
        return self._dictionaries.setdefault(id(properties), known)

    def _define(self, value: Any) -> tuple[str, str]:
        """The name and the type of a new value."""
        type_ = self._attributes.get(id(value._type)) or (self.attribute(value._type),)
        texts = self.values[id(value)] = f"%{len(self.values)}", type_[0]
        return texts

    def op(self, op: Any) -> None:
        location = self.locations.get(op, "") if self.locations else ""
        values, operands, inputs, line, outputs = self.values, "", "", "", ""
        for operand in op._operands:  # The public view of them is slow.
            name, type_ = values[id(operand)]
            operands, inputs = (
                (f"{operands},{name}", f"{inputs},{type_}") if inputs else (name, type_)
            )
        for result in op.results:
            name, type_ = self._define(result)
            line, outputs = (f"{line},{name}", f"{outputs},{type_}") if line else (name, type_)
        properties, symbols, _ = self._dictionaries.get(id(op.properties)) or self._properties(
            op.properties
        )
        if symbols:
            self.symbols.update(symbols)
        line = f'{line}{line and "="}"{op.name}"({operands}){properties}'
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
        self.lines.append(f"{line}:({inputs})->({outputs}){location}")

    def block(self, block: Any, location: str = "") -> None:
        # An argument with no location would get its place in this text.
        arguments = ",".join([":".join(self._define(value)) + location for value in block._args])
        self.lines.append(f"^entry({arguments}):")
        start, op, nests = len(self.lines), block._first_op, 0
        while op is not block._last_op:
            self.op(op)
            if op.regions and (nests := nests + 1) % _NESTS_PER_BLOCK == 0:
                self.lines.append(f'"cf.br"()[^n{nests}]:()->(){location}\n^n{nests}:')
            op = op._next_op
        if op is None:
            return
        if nests < _NESTS_PER_BLOCK or isinstance(op, llvm.ReturnOp):
            self.op(op)
        else:
            self._end_in_own_region(start, op, location)

    def _end_in_own_region(self, start: int, terminator: Any, location: str) -> None:
        """Wraps the lines from `start` on, since the body of an `scf` op is a single block."""
        inner = {id(value): self.values[id(value)] for value in terminator._operands}
        names, types = (",".join(texts[part] for texts in inner.values()) for part in (0, 1))
        outer = {key: (f"%r{start}#{n}", inner[key][1]) for n, key in enumerate(inner)}
        results = f"%r{start}:{len(outer)}=" if outer else ""
        self.lines[start] = f'{results}"scf.execute_region"()({{\n{self.lines[start]}'
        self.lines.append(f'"scf.yield"({names}):({types})->(){location}')
        self.lines.append(f"}}):()->({types}){location}")
        self.values.update(outer)
        self.op(terminator)
        self.values.update(inner)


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
