"""Debugging ops, which record values for the host to print; see `lowering.output`."""

from typing import Any

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.conversions import conversions_in
from pypto_mlir.lowering import abi, output
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.output import Template


def _word(cx: FunctionContext, letter: str, value: Any) -> Val:
    return value.bits().resize(64, signed=letter in "di" and value.width > 1)


def _print(cx: FunctionContext, template: Template, arguments: list[Any]) -> None:
    def fill(payload: Val) -> None:
        pairs = zip(conversions_in(template.format), arguments, strict=True)
        for index, (conversion, value) in enumerate(pairs):
            payload.at(index * abi.WORD_BYTES).store(_word(cx, conversion.letter, value))

    output.append(cx, template, len(arguments) * abi.WORD_BYTES, fill)


@rules.on(pl.PrintfOp)
def _printf(cx: FunctionContext, op: pl.PrintfOp, arguments: list[Any]) -> None:
    _print(cx, Template(bool(op.located), format=op.format.data), arguments)


@rules.on(pl.PtoAssertOp)
def _assert(cx: FunctionContext, op: pl.PtoAssertOp, condition: Val, arguments: list[Any]) -> None:
    message = op.format.data if op.format else ""
    if message and not message.endswith("\n"):
        message += "\n"
    template = Template(bool(op.located), f"Assertion failed: {op.source.data}\n", message)
    cx.branch(~condition, lambda: _print(cx, template, arguments))


@rules.on(pl.TrapOp)
def _trap(cx: FunctionContext, op: pl.TrapOp) -> None:
    cx.require(cx.constant(0, i1), "the kernel was aborted by pl.trap()")
