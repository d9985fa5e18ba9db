"""Parses, verifies and transforms IR in the vf and pl dialects."""

import argparse
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from pypto_mlir import api
from pypto_mlir.errors import CompileError, Diagnostic
from pypto_mlir.lowering.pass_manager import NAMED_PASSES, Pipeline
from pypto_mlir.tools import common, expectations

_PROGRAM = "pypto-opt"
_SPLIT_MARKER = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)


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
    for name, cls in NAMED_PASSES.items():
        summary = (
            (inspect.getdoc(cls) or "").partition("\n")[0]
            if name == cls.name
            else f"Short for --{cls.name}."
        )
        text = summary.replace("%", "%%")  # argparse takes help for a format string.
        passes.add_argument(
            f"--{name}", dest="passes", action="append_const", const=name, help=text
        )
    return parser


def _with_pass_options(arguments: Sequence[str]) -> Iterator[str]:
    """Rewrites mlir-opt's `-pass` and `--pass=options` into forms that argparse knows."""
    for argument in arguments:
        name, _, options = argument.lstrip("-").partition("=")
        if argument.startswith("-") and name in NAMED_PASSES:
            yield f"--passes={name}{{{options}}}" if options else f"--{name}"
        else:
            yield "-" + argument if re.fullmatch(r"-[a-z]+(-[a-z]+)+(=.*)?", argument) else argument


def _pieces(text: str) -> Iterator[str]:
    """Each is padded with empty lines, so that it keeps its line numbers."""
    line = 0
    for piece in _SPLIT_MARKER.split(text):
        yield "\n" * line + piece
        line += piece.count("\n")


def _transform(text: str, pipeline: Pipeline, options: Any) -> str:
    def render() -> str:
        return api.to_text(
            module, generic=options.print_op_generic, locations=options.print_debuginfo
        )

    def dump(when: str, name: str) -> None:
        print(f"// -----// IR Dump {when} {name} //----- //\n{render()}", file=sys.stderr)

    context = api.new_context(allow_unregistered=options.allow_unregistered_dialect)
    module = api.parse(text, common.display_name(options.input), context)
    if options.print_ir_before_all or options.print_ir_after_all:
        stages = api.stages(module, pipeline)
        for name in pipeline.names:
            if options.print_ir_before_all:
                dump("Before", name)
            module = next(stages).module
            if options.print_ir_after_all:
                dump("After", name)
    elif pipeline.passes:
        module = api.transform(module, pipeline, context)
    return render()


def _run(options: Any) -> int:
    pipeline = Pipeline(*map(Pipeline.parse, options.passes))
    text = common.read_text(options.input)
    outputs, failed = list[str](), False
    for piece in _pieces(text) if options.split_input_file else [text]:
        errors: Sequence[Diagnostic] = []
        try:
            outputs.append(_transform(piece, pipeline, options))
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
