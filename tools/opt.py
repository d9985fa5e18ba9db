"""Parses, verifies and transforms IR in the vf and pl dialects, and in those of xDSL."""

import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects.parsing import print_module
from pypto_mlir.dialects.verification import is_valid
from pypto_mlir.errors import CompileError, Diagnostic, KernelWarning
from pypto_mlir.lowering.pass_manager import registry
from pypto_mlir.lowering.pass_manager.execution import name_of, run_pass
from pypto_mlir.lowering.pass_manager.parser import parse_passes
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.tools import common, expectations
from pypto_mlir.tools.opt_arguments import PROGRAM, ArgumentParser
from pypto_mlir.tools.roundtrip import verify_roundtrip
from pypto_mlir.tools.timing import Timers

_SPLIT_MARKER = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)


def _pieces(text: str) -> Iterator[str]:
    """The pieces between split markers, padded with empty lines to keep their line numbers."""
    line = 0
    for piece in _SPLIT_MARKER.split(text):
        yield "\n" * line + piece
        line += piece.count("\n")


class _Driver:
    """The work on one piece of input: parsing, the passes with their instrumentation, printing."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.context = registry.PluginContext(allow_unregistered=options.allow_unregistered_dialect)
        self.timers = Timers()

    @compiling
    def transform(self, text: str, passes: Sequence[ModulePass]) -> str:
        with self.timers.timing("Parser"):
            module = common.verified_module(text, self.options.input, self.context)
        self._check_roundtrip(module)
        for step in passes:
            self._run(step, module)
        if passes:
            self._check_roundtrip(module)
        with self.timers.timing("Output"):
            return self._text_of(module)

    def _run(self, step: ModulePass, module: ModuleOp) -> None:
        options, name = self.options, name_of(step)
        # As in MLIR, the flags for all passes show a group's members and not the group.
        is_group = type(step) is HostPipelinePass
        if name in options.print_ir_before or (options.print_ir_before_all and not is_group):
            self._dump(f"Before {name}", module)
        dumps = name in options.print_ir_after or (options.print_ir_after_all and not is_group)
        try:
            with self.timers.timing(name):
                if is_group:
                    for member in step.passes:
                        self._run(member, module)
                else:
                    run_pass(step, self.context, module, verify=options.verify_each)
        except CompileError:
            if dumps:
                self._dump(f"After {name} Failed", module, generic=True)
            raise
        if dumps:
            self._dump(f"After {name}", module)

    def _is_valid(self, module: ModuleOp) -> bool:
        return self.options.verify_each or is_valid(module)

    def _check_roundtrip(self, module: ModuleOp) -> None:
        if self.options.verify_roundtrip:
            with self.timers.timing("Round trip"):
                if not self._is_valid(module):
                    raise CompileError("invalid IR cannot round-trip; --verify-each shows why")
                verify_roundtrip(module, self.context)

    def _text_of(self, module: ModuleOp, *, generic: bool = False) -> str:
        generic = generic or self.options.print_op_generic or not self._is_valid(module)
        return print_module(module, generic=generic, locations=self.options.print_debuginfo)

    def _dump(self, title: str, module: ModuleOp, *, generic: bool = False) -> None:
        text = self._text_of(module, generic=generic)
        print(f"// -----// IR Dump {title} //----- //\n{text}", file=sys.stderr)


def _process(text: str, passes: Sequence[ModulePass], options: Namespace) -> tuple[str, bool]:
    """The output for one piece of input, and whether it failed. It prints the diagnostics."""
    driver, output = _Driver(options), ""
    diagnostics: list[Diagnostic] = []
    failed = False
    try:
        with common.kernel_warnings_to(diagnostics.append):
            if options.verify_diagnostics:
                warnings.simplefilter("always", KernelWarning)
            output = driver.transform(text, passes)
    except Diagnostic as error:
        diagnostics.append(error)
        failed = True
    if options.verify_diagnostics:
        file = common.display_name(options.input)
        only_expected = options.verify_diagnostics == "only-expected"
        diagnostics = [
            *expectations.mismatches(text, file, diagnostics, only_expected=only_expected)
        ]
        failed = bool(diagnostics)
    for diagnostic in diagnostics:
        common.print_diagnostic(PROGRAM, diagnostic)
    if options.mlir_timing:
        print(driver.timers.report(), file=sys.stderr)
    return output, failed


def _show_dialects() -> None:
    context = registry.PluginContext()
    context.register_plugin_dialects()
    for failure in registry.plugins().failures:
        common.print_diagnostic(PROGRAM, KernelWarning(failure))
    names = ",".join(sorted(context.registered_dialect_names))
    common.write_output(common.STDIO, f"Available Dialects: {names}\n".encode())


def _run(options: Namespace) -> int:
    if options.show_dialects:
        _show_dialects()
        return 0
    passes = [step for text in options.passes for step in parse_passes(text)]
    for name in (*options.print_ir_before, *options.print_ir_after):
        registry.check_is_pass(name)
    text = common.read_text(options.input)
    pieces = _pieces(text) if options.split_input_file else [text]
    outputs, failures = zip(*(_process(piece, passes, options) for piece in pieces), strict=True)
    if not any(failures) or options.output == common.STDIO:
        common.write_output(options.output, "// -----\n".join(outputs).encode())
    return int(any(failures))


def main(arguments: Sequence[str] | None = None) -> int:
    options = ArgumentParser(__doc__).options(sys.argv[1:] if arguments is None else arguments)
    return common.run_command(PROGRAM, lambda: _run(options))
