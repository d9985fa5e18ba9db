"""Plants in the examples' source, one at a time, the mistakes that authors make on the card.

    python test/fuzz mutants [EXAMPLE ...]

Each mutant must be named by an error or a warning, or else be harmless for a reason in `HARMLESS`.
"""

import ast
import contextlib
import io
import linecache
import os
import re
import warnings
from itertools import pairwise
from typing import NamedTuple
from unittest import mock

from pypto_mlir import CompileError, KernelError, KernelWarning
from support.paths import EXAMPLES

PIPES = {"V": ("MTE2", "MTE3", "S"), "MTE3": ("V", "MTE2"), "FIX": ("M", "MTE1"), "MTE1": ("M",)}
SYNCS = ("mem_bar", "set_cross_core", "wait_cross_core", "clear_spr")

HARMLESS = {
    r"^(?!pipelined).* shorten a ring": "one slot under its mutex is slower, but still ordered",
    r"swap a pipe: Pipe.V -> pl.PipeType.S": "a wait on pipe S holds back every later op",
    r"layer_norm:37 mask an accumulator": "only lane 0 is used, and every tail has that",
    r"matmul:45 drop a valid shape": "the product takes k from Left, and its pitch is as written",
    r"pipelined_attention:129 misplace": "only pipe V uses the two tiles, and the cast is in place",
    r"quantized_matmul:31 misplace a tile: .* 0xc400": "the tile before it ends at 0xC200",
}
"""Patterns for the names of mutants that need no finding, and why."""
OVERWRITING = r"flash_attention:12[12] misplace"
"""The mutants in which pipe V overwrites a live tile, in order, as an intended alias would.

Nothing names those, but their values are as wrong here as on the card.
"""


class Mutant(NamedTuple):
    name: str
    line: int
    source: str


def _called(node):
    return (
        getattr(node.func, "attr", getattr(node.func, "id", "")) if type(node) is ast.Call else ""
    )


def _addresses(tree, lines):
    """The literal addresses of tiles, which the examples write in hexadecimal."""
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [n for n in constants if lines[n.lineno - 1][n.col_offset :].startswith("0x")]


def _changes(tree, lines):
    """Each mistake: its kind, a node, and the text that takes the node's place."""
    for node in ast.walk(tree):
        match node:
            case ast.keyword("pipe", ast.Attribute(attr=pipe) as value):
                for other in PIPES.get(pipe, ()):
                    yield "swap a pipe", value, f"pl.PipeType.{other}"
            case ast.Attribute(attr="VST_VLD"):
                yield "swap a barrier", node, "pl.MemBarMode.VLD_VST"
            case ast.Expr(call) if _called(call) in SYNCS:
                yield "drop a barrier", node, "pass"
            case ast.Expr(call) if _called(call) == "set_validshape":
                yield "drop a valid shape", node, "pass"
                for extent in call.args[1].elts:
                    if not isinstance(extent, ast.Constant):
                        yield "widen a valid shape", extent, f"({ast.unparse(extent)}) + 16"
            case ast.Call(args=[whole, _]) if _called(node) == "min" and "pl" in ast.unparse(node):
                yield "forget a tail", node, ast.unparse(whole)
            case ast.keyword("mutex_ids", ast.List([_, _, *_]) as ids):
                yield "shorten a ring", ids, ast.unparse(ast.List(ids.elts[:-1]))
            case ast.keyword("fwd_ids" | "bwd_ids"):
                yield "drop the events", node.value, "None"
            case ast.Assign([ast.Name(name)], ast.Call(args=[ast.Name(first), _, mask]) as call):
                if name == first and ast.unparse(mask) == "everything" and _called(call) != "muls":
                    yield "mask an accumulator", mask, "tail"
            case ast.keyword("compact", ast.Constant(1) as value):
                yield "unpack a tile", value, "0"
            case ast.Name("PACKED", ast.Load()):
                yield "unpack a tile", node, "FULL"
            case ast.Call(args=[_, _, mask, *_]) if "StoreDist.PACK" in ast.unparse(node):
                yield "swap a mask", mask, "vf.create_mask(dtype=pl.DT_INT64)"
    addresses = sorted(_addresses(tree, lines), key=lambda node: node.lineno)
    for earlier, node in pairwise(addresses):
        if 0 <= earlier.value < node.value <= 0x40000 and "FF" not in lines[node.lineno - 1]:
            yield "misplace a tile", node, hex(earlier.value)
            yield "misplace a tile", node, hex(earlier.value + 0x400)


def mutants_of(example):
    text = (EXAMPLES / f"{example}.py").read_text()
    tree, lines = ast.parse(text), text.splitlines(keepends=True)
    tree.body = [node for node in tree.body if getattr(node, "name", "main") != "main"]
    for kind, node, new in sorted(_changes(tree, lines), key=lambda change: change[1].lineno):
        before = "".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :] + "".join(
            lines[node.end_lineno :]
        )
        name = f"{example}:{node.lineno} {kind}: {ast.unparse(node)[:40]} -> {new}"
        yield Mutant(name, node.lineno, before + new + after)


def run(mutant):
    """The diagnostics of a mutant with no switch set, and whether its values are right."""
    file = f"mutant_{abs(hash(mutant.source))}.py"
    linecache.cache[file] = (0, None, mutant.source.splitlines(keepends=True), file)
    diagnostics, is_right = [], False
    with (
        mock.patch.dict(os.environ, PYPTO_CHECK=""),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        try:
            exec(compile(mutant.source, file, "exec"), {"__name__": "__main__"})
            is_right = True
        except (CompileError, KernelError) as error:
            diagnostics.append(error)
        except AssertionError:
            pass
    diagnostics += [w.message for w in caught if isinstance(w.message, KernelWarning)]
    return diagnostics, is_right


def lines_named(diagnostic):
    return {int(line) for line in re.findall(r"mutant_\d+\.py:(\d+)", str(diagnostic))}


def why_harmless(mutant):
    return next((why for name, why in HARMLESS.items() if re.search(name, mutant.name)), None)


def verdict_of(mutant):
    """What became of a mutant, in words, or None if it was missed."""
    diagnostics, is_right = run(mutant)
    if diagnostics:
        lines = sorted(set().union(*map(lines_named, diagnostics)))
        return f"{diagnostics[0].severity} at {lines}: {diagnostics[0].message}"
    if not is_right:
        return "wrong values, with no finding" if re.search(OVERWRITING, mutant.name) else None
    return (reason := why_harmless(mutant)) and f"harmless: {reason}"


def main(examples):
    missed = 0
    for example in examples or sorted(path.stem for path in EXAMPLES.glob("*.py")):
        for mutant in mutants_of(example):
            missed += (verdict := verdict_of(mutant)) is None
            print(mutant.name, verdict or "MISSED", sep=" | ", flush=True)
    return f"{missed} mutants were missed" if missed else 0
