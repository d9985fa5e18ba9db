"""Parses, verifies and transforms IR in the vf and pl dialects."""

import argparse
import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.parsing import new_context, parse_module, print_module
from pypto_mlir.dialects.verification import verify_module
from pypto_mlir.errors import CompileError, Diagnostic, suggestion
from pypto_mlir.lowering.pipeline import PASSES, HostPipelinePass
from pypto_mlir.passes.canonicalize import CanonicalizePass
from pypto_mlir.tools import common, expectations

_PROGRAM = "pypto-opt"
_SPLIT_MARKER = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_PASSES = PASSES | {"canonicalize": CanonicalizePass}
"""The short name is this tool's only: in `xdsl-opt` it belongs to xDSL's own pass."""


def _argument_parser() -> argparse.ArgumentParser:
    parser = common.ArgumentParser(_PROGRAM, __doc__)
    parser.add_argument(
        "input", nargs="?", default=common.STDIO, help="an IR file (default: standard input)"
    )
    parser.add_argument(
        "-o",
        dest="output",
        default=common.STDIO,
        metavar="FILE",
        help="where to write (default: standard output)",
    )
    parser.add_argument(
        "-p",
        "--passes",
        "--pass-pipeline",
        action="append",
        default=[],
        metavar="PIPELINE",
        help="comma-separated passes, each with optional {option=value ...}",
    )
    for flags, text in {
        ("--split-input-file",): "process the pieces between '// -----' lines separately",
        (
            "--verify-diagnostics",
        ): "check diagnostics against 'expected-error @+1 {{text}}' comments",
        (
            "--print-ir-after-all",
            "--mlir-print-ir-after-all",
            "--print-between-passes",
        ): "print the IR to standard error after each pass",
        (
            "--print-ir-before-all",
            "--mlir-print-ir-before-all",
        ): "print the IR to standard error before each pass",
        ("--print-op-generic", "--mlir-print-op-generic"): "print the generic form",
        ("--print-debuginfo", "--mlir-print-debuginfo"): "print source locations",
        ("--allow-unregistered-dialect",): "accept ops of unknown dialects",
    }.items():
        parser.add_argument(*flags, action="store_true", help=text)
    passes = parser.add_argument_group(
        "passes (run in the order given; --PASS='option=value' sets options)"
    )
    for name, cls in _PASSES.items():
        summary = (
            (inspect.getdoc(cls) or "").partition("\n")[0]
            if name == cls.name
            else f"Short for --{cls.name}."
        )
        passes.add_argument(
            f"--{name}", dest="passes", action="append_const", const=name, help=summary
        )
    return parser


def _with_pass_options(arguments: Sequence[str]) -> Iterator[str]:
    """Rewrites mlir-opt's `-pass` and `--pass=options` into forms that argparse knows."""
    for argument in arguments:
        name, _, options = argument.lstrip("-").partition("=")
        if argument.startswith("-") and name in _PASSES:
            yield f"--passes={name}{{{options}}}" if options else f"--{name}"
        else:
            yield "-" + argument if re.fullmatch(r"-[a-z]+(-[a-z]+)+(=.*)?", argument) else argument


def _parse_passes(pipelines: Sequence[str]) -> list[ModulePass]:
    passes: list[ModulePass] = []
    for pipeline in pipelines:
        anchored = re.fullmatch(r"builtin\.module\((.*)\)", pipeline.strip(), re.DOTALL)
        text = re.sub(r"\s*,\s*", ",", anchored[1] if anchored else pipeline).strip()
        try:
            for spec in parse_pipeline(text):
                if spec.name not in _PASSES:
                    raise CompileError(
                        f"unknown pass '{spec.name}'{suggestion(spec.name, _PASSES)}"
                    )
                cls = _PASSES[spec.name]
                passes.append(cls.from_spec(dataclasses.replace(spec, name=cls.name)))
        except (ArgSpecParseError, ValueError) as error:
            raise CompileError(f"invalid pass pipeline '{pipeline}': {error}") from None
    return passes


def _pieces(text: str) -> Iterator[str]:
    """Each is padded with empty lines, so that it keeps its line numbers."""
    line = 0
    for piece in _SPLIT_MARKER.split(text):
        yield "\n" * line + piece
        line += piece.count("\n")


def _transform(text: str, passes: list[ModulePass], options: Any) -> str:
    def render(module: ModuleOp) -> str:
        return print_module(
            module, generic=options.print_op_generic, locations=options.print_debuginfo
        )

    def dump(when: str, step: ModulePass) -> None:
        print(
            f"// -----// IR Dump {when} {step.name} //----- //\n{render(module)}", file=sys.stderr
        )

    context = new_context(allow_unregistered=options.allow_unregistered_dialect)
    module = parse_module(text, common.display_name(options.input), context)
    verify_module(module)
    for named in passes:
        for step in named.passes if isinstance(named, HostPipelinePass) else [named]:
            if options.print_ir_before_all:
                dump("Before", step)
            with deep_recursion():
                step.apply(context, module)
            if options.print_ir_after_all:
                dump("After", step)
        verify_module(module)
    return render(module)


def _run(options: Any) -> int:
    passes, text = _parse_passes(options.passes), common.read_text(options.input)
    outputs, failed = list[str](), False
    for piece in _pieces(text) if options.split_input_file else [text]:
        errors: Sequence[Diagnostic] = []
        try:
            outputs.append(_transform(piece, passes, options))
        except CompileError as error:
            outputs.append("")
            errors = [error]
        if options.verify_diagnostics:
            errors = expectations.mismatches(
                piece, common.display_name(options.input), list(errors)
            )
        for error in errors:
            common.print_diagnostic(_PROGRAM, error)
            failed = True
    if not failed or options.output == common.STDIO:
        common.write_output(options.output, "// -----\n".join(outputs).encode())
    return int(failed)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _argument_parser().parse_args(list(_with_pass_options(arguments)))
    return common.run_command(_PROGRAM, lambda: _run(options))
