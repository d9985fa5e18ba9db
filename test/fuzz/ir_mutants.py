"""Mutants of the IR in `lit/` and `compat/`: small, mostly near valid, and often runnable."""

import re
from contextlib import suppress
from functools import cache

from xdsl.dialects import func
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.rewriter import InsertPoint

from pypto_mlir import Pipeline, transform
from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.parsing import parse_module, print_module
from pypto_mlir.passes.rewriting import erase
from support.paths import TESTS

_SHAPE = r"(?<=[<x?])\d+(?=x)"
_KINDS = {
    "op": r"(?<![!#\w.])(?:vf|pl|arith|scf|func|check|llvm)\.\w+",
    "dtype": r"(?:(?<=[\d?]x)|\b)(?:[su]?i\d+|[bh]?f\d+(?:E\w+)?|index)\b",
    "number": rf"{_SHAPE}|(?<![\w%.^#])-?\d+(?:\.\d+(?:e[-+]\d+)?)?",
    "value": r"%\w+",
    "type": r"![\w.]+(?:<[^<>]*>)?|vector<[^<>]*>",
    "option": r"(?<= )[a-z_]+\([^()]*\)",
    "word": r"(?<![\w%.@!])[a-z_]\w+",
    "string": r'"[^"\n]*"',
    "sign": r"[^\w\s]",
}
_EDGES = [0, 1, 2, 3, 7, 31, 33, 255, 4096, 65535, 65536, 262112, 2**31, 2**32, 2**62, 2**63 - 1]
_EXTRA = {
    "number": [*map(str, _EDGES), "-1", "-32", str(-(2**63)), str(2**64), "9" * 5000, "1.0e400"],
    "dtype": ["i0", "i7", "i128", "f64", "index", "si64", "none"],
    "type": ["i64", "i1", "f32", "vector<0xi1>", "vector<4xf32>", "memref<4xf32>", "!llvm.ptr"],
    "string": ['""', '"{0} {x} %n"', r'"\00\FF"', '"中文"'],
    "sign": ["\0", "\ufeff", "\\", "²", "\ud800", "[" * 3000],
}
_FLAGS = ["borrows", "modulo", "atomic", "relu", "flat", "bytes", "in_tiles", "{note = 1}"]
_MOST_EFFECTS = 4


@cache
def _cases():
    paths = sorted([*TESTS.glob("lit/**/*.mlir"), *TESTS.glob("compat/*.mlir")])
    return [case for path in paths for case in path.read_text("utf-8").split("// -----")]


@cache
def seeds():
    return [re.sub(r"^\s*//.*\n", "", case, flags=re.M) for case in _cases()]


@cache
def _vocabulary(kind):
    return sorted({word for text in seeds() for word in re.findall(_KINDS[kind], text)})


@cache
def _parsed(text):
    with suppress(Exception):
        return parse_module(text)


def _thin_out(module, rng):
    """Keeps a few ops of one kernel or function, since compiling takes time in proportion."""
    if tops := [op for op in module.ops if op.regions and op.regions[0].blocks]:
        (chosen,) = rng.choices(tops, [len(list(op.walk())) for op in tops])
        callees = {op.callee.string_value() for op in chosen.walk() if isinstance(op, pl.CallOp)}
        for op in list(module.ops):
            if op is not chosen and op.sym_name.data not in callees:
                erase(op)
    effects = [
        op
        for op in module.walk()
        if op.name.startswith(("vf.", "pl.")) and not op.regions
        if not isinstance(op, pl.CallOp | pl.ExitOp) and not any(r.first_use for r in op.results)
    ]
    kept = rng.sample(effects, min(len(effects), _MOST_EFFECTS))
    for op in effects:
        if op not in kept and not (isinstance(op, pl.TransferOp) and rng.random() < 0.3):
            erase(op)
    for op in list(module.walk(reverse=True)):
        is_dead = op.results and not any(result.first_use for result in op.results)
        if is_dead and not op.regions and op not in kept:
            erase(op)


def _make_runnable(module):
    """Gives a fragment a kernel: its tiles are made, its registers loaded, the rest passed in."""
    function = module.ops.last
    if not isinstance(function, func.FuncOp | pl.VectorFunctionOp):
        return
    body, raw = function.body.block, pl.TileType(pl.TileSpec((1, 256), DataType.UINT8))
    for op in [op for op in body.ops if isinstance(op, func.ReturnOp)]:
        erase(op)
    on_registers = any(op.name.startswith("vf.") for op in body.walk())
    kernel, inner = pl.KernelOp.declare("main", []), pl.VectorFunctionOp.declare("inner", [raw])
    outside, inside = (Builder(InsertPoint.at_end(op.body.block)) for op in (kernel, inner))
    passed, memory = [outside.value(pl.MakeTileOp, addr=0, to=raw)], inner.body.block.args[0]
    for index, argument in enumerate(a for a in body.args if a.first_use):
        type_ = argument.type
        if isinstance(type_, vf.RegType | vf.MaskType):
            load = vf.LoadAlignOp if isinstance(type_, vf.RegType) else vf.LoadMaskOp
            value = inside.value(load, memory, inside.constant(0), to=type_)
        else:
            if isinstance(type_, pl.TileType):
                value = outside.value(pl.MakeTileOp, addr=512 * index, to=type_)
            else:
                value = _add_parameter(kernel.body.block, type_)
            if on_registers:
                passed.append(value)
                value = _add_parameter(inner.body.block, type_)
        argument.replace_all_uses_with(value)
    for op in list(body.ops):
        op.detach()
        (inside if on_registers else outside).insert(op)
        for result in op.results if on_registers else ():
            if isinstance(result.type, vf.RegType | vf.MaskType) and not result.first_use:
                store = vf.StoreAlignOp if isinstance(result.type, vf.RegType) else vf.StoreMaskOp
                inside.op(store, memory, inside.constant(0), result)
    if on_registers:
        outside.op(pl.CallOp, passed, callee=SymbolRefAttr("inner"))
    erase(function)
    module.body.block.add_ops([inner, kernel] if on_registers else [kernel])


def _add_parameter(block, type_):
    return block.insert_arg(type_, len(block.args))


@cache
def _weights():
    """A long seed has more to vary, and one that is meant to be refused has little."""
    return [len(text) * (0.3 if "expected-error" in text else 1) for text in _cases()]


def _small_seed(rng):
    (text,) = rng.choices(seeds(), _weights())
    with suppress(Exception):  # Many seeds are invalid on purpose.
        module = _parsed(text).clone()
        _thin_out(module, rng)
        if rng.random() < 0.8:
            _make_runnable(module)
        if rng.random() < 0.2:  # The forms that only passes make.
            passes = Pipeline.host().passes
            module = transform(module, Pipeline(*passes[: rng.randrange(len(passes))]))
        return print_module(module, generic=rng.random() < 0.25)
    return text


def _replace_token(text, rng, kinds=tuple(_KINDS)):
    kind = rng.choice(kinds)
    if not (found := list(re.finditer(_KINDS[kind], text))):
        return text
    old, local = rng.choice(found), [match[0] for match in found]
    if kind == "op":  # Neighbours in a dialect tend to take the same operands.
        names = [op.name for op in (*vf.VF.operations, *pl.PL.operations, *simt.SIMT.operations)]
        if old[0] in names:
            local = names[max(names.index(old[0]) - 5, 0) :][:11]
    pools = [local] if kind == "value" else [local, _vocabulary(kind), _EXTRA.get(kind, local)]
    new = rng.choice(rng.choice(pools))
    if kind in ("dtype", "type", "number") and rng.random() < 0.5:
        return re.sub(_KINDS[kind], lambda match: new if match[0] == old[0] else match[0], text)
    return text[: old.start()] + new + text[old.end() :]


def _edit_line(text, rng):
    lines = text.split("\n")
    line = lines.pop(index := rng.randrange(len(lines)))
    match rng.randrange(7):
        case 0:
            lines.insert(rng.randrange(len(lines) + 1), line)
        case 1:
            lines[index:index] = [line, line]
        case 2:
            lines[index:index] = [rng.choice(rng.choice(seeds()).split("\n")), line]
        case 3:
            lines.insert(index, line[: rng.randrange(len(line) + 1)])
        case 4:
            head, colon, types = line.partition(" : ")
            option = rng.choice(rng.choice([_FLAGS, _vocabulary("option")]))
            lines.insert(index, f"{head} {option}{colon}{types}")
        case 5:
            lines.insert(index, re.sub(r", %\w+(?!.*, %)| \w+\([^()]*\)", "", line, count=1))
    return "\n".join(lines)


def mutant(rng):
    """`rng` is a `random.Random`."""
    text, is_gentle = _small_seed(rng), rng.random() < 0.6
    for _ in range(rng.choice([1, 1, 1, 2, 2, 4])):
        if is_gentle:  # These keep the syntax, and so reach the verifiers and beyond.
            text = _replace_token(text, rng, ["number", "number", "dtype", "value", "op", "option"])
        else:
            text = rng.choice([_replace_token, _edit_line])(text, rng)
    return text
