"""The command line of `pypto-opt`, which takes `mlir-opt`'s spellings."""

import argparse
import inspect
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from pypto_mlir.errors import suggestion
from pypto_mlir.lowering.pass_manager import registry
from pypto_mlir.lowering.pass_manager.options import BOOLEANS
from pypto_mlir.lowering.pipeline import PASSES
from pypto_mlir.tools import common

PROGRAM = "pypto-opt"
_HELP_WIDTH = 79


class _Switch(NamedTuple):
    """A flag that is on if it is given bare, and that also takes `=true`, `=0` and the like."""

    flags: tuple[str, ...]
    help: str
    default: bool = False
    modes: tuple[str, ...] = ()
    """The values that it takes besides booleans."""

    @property
    def destination(self) -> str:
        return self.flags[0].removeprefix("--").replace("-", "_")


def _prefixed(name: str) -> tuple[str, str]:
    """A flag's two spellings: MLIR's has a prefix."""
    return f"--{name}", f"--mlir-{name}"


_SWITCHES = (
    _Switch(("--split-input-file",), "process the pieces between '// -----' lines separately"),
    _Switch(
        ("--verify-diagnostics",),
        "check diagnostics against 'expected-error @+1 {{text}}' comments, and those for warnings "
        "and notes; =only-expected allows others",
        modes=("all", "only-expected"),
    ),
    _Switch(("--verify-each",), "verify the IR after each pass (default; =0: after none)", True),
    _Switch(("--verify-roundtrip",), "check that printing and parsing leave the IR as it is"),
    _Switch(_prefixed("print-ir-before-all"), "print the IR to standard error before each pass"),
    _Switch(_prefixed("print-ir-after-all"), "print the IR to standard error after each pass"),
    _Switch(_prefixed("print-op-generic"), "print the generic form"),
    _Switch(_prefixed("print-debuginfo"), "print source locations"),
    _Switch(("--mlir-timing",), "report the time of each pass on standard error"),
    _Switch(("--mlir-disable-threading",), "no effect: passes always run on one thread"),
    _Switch(("--allow-unregistered-dialect",), "accept ops of unknown dialects"),
    _Switch(("--show-dialects",), "list the dialects, and exit"),
)
_SWITCHES_BY_FLAG = {flag: switch for switch in _SWITCHES for flag in switch.flags}


def _pass_list() -> str:
    """The end of `--help`. It only names the external passes, since loading them takes seconds."""
    lines = ["passes (run in the order given; --PASS='option=value' sets options):"]
    for name, cls in PASSES.items():
        summary = (inspect.getdoc(cls) or "").partition("\n")[0]
        entry = f"  {f'--{name}':<28} {summary}"
        lines += textwrap.wrap(entry, _HELP_WIDTH, subsequent_indent=" " * 31)
    external = " ".join(f"--{name}" for name in registry.pass_names() if name not in PASSES)
    wrapped = textwrap.wrap(external, _HELP_WIDTH - 2, break_on_hyphens=False)
    lines += ["", "passes of xDSL and its plugins:", *(f"  {line}" for line in wrapped)]
    return "\n".join([*lines, *(f"warning: {failure}" for failure in registry.plugins().failures)])


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


class ArgumentParser(common.ArgumentParser):
    """The parser of `pypto-opt`'s arguments. Each pass is a flag, looked up only if given."""

    def __init__(self, description: str | None) -> None:
        super().__init__(PROGRAM, description)
        self.usage = "%(prog)s [options] [--PASS ...] [input]"
        self.add_argument(
            "input", nargs="?", default=common.STDIO, help="an IR file (default: standard input)"
        )
        self.add_argument(
            "-o",
            dest="output",
            default=common.STDIO,
            metavar="FILE",
            help="where to write (default: standard output)",
        )
        self.add_argument(
            "-p",
            "--passes",
            "--pass-pipeline",
            action="append",
            default=[],
            metavar="PIPELINE",
            help="passes such as 'a,b{option=value}' or 'builtin.module(pl.kernel(a),b)'",
        )
        for when in ("before", "after"):
            self.add_argument(
                *_prefixed(f"print-ir-{when}"),
                action="extend",
                type=_names,
                default=[],
                metavar="PASS,...",
                help=f"print the IR to standard error {when} these passes",
            )
        for switch in _SWITCHES:
            self.add_argument(
                *switch.flags, action="store_true", default=switch.default, help=switch.help
            )

    def format_help(self) -> str:
        return f"{super().format_help()}\n{_pass_list()}\n"

    def hint_for(self, flag: str) -> str:
        known = [*(own.removeprefix("--") for own in self.flags), *registry.pass_names()]
        failures = "".join(f"; {failure}" for failure in registry.plugins().failures)
        return suggestion(flag, known, "--") + failures

    def _setting(self, flag: str, value: str) -> bool | str:
        modes = _SWITCHES_BY_FLAG[flag].modes
        if value in modes:
            return value
        if value.lower() not in BOOLEANS:
            self.error(f"{flag} takes {', '.join([*modes, 'true'])} or false, not '{value}'")
        return BOOLEANS[value.lower()]

    def options(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Parses the arguments, after rewriting the forms of LLVM's that argparse lacks.

        Those are a long flag with one dash, a switch with a value, and a pass as a flag.
        """
        switches, rewritten = argparse.Namespace(), list[str]()
        for index, argument in enumerate(arguments):
            if argument == "--":
                rewritten += arguments[index:]
                break
            head, equals, value = argument.partition("=")
            name = head.lstrip("-")
            flag = f"--{name}"
            if not head.startswith("-") or len(name) < 2:
                rewritten.append(argument)
            elif switch := _SWITCHES_BY_FLAG.get(flag):
                setattr(switches, switch.destination, self._setting(flag, value or "true"))
            elif flag in self.flags:
                rewritten.append(f"{flag}{equals}{value}")
            elif registry.is_pass(name):
                rewritten.append(f"--passes={name}{{{value}}}" if value else f"--passes={name}")
            else:
                rewritten.append(argument)
        return self.parse_args(rewritten, switches)
