"""What the commands share: reading input, writing output, and ending without a traceback."""

import argparse
import importlib.metadata
import linecache
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects.limits import MAX_IR_CHARACTERS
from pypto_mlir.dialects.parsing import parse_module, plain_text
from pypto_mlir.dialects.verification import verify_module
from pypto_mlir.environment import RELEASE
from pypto_mlir.errors import CompileError, Diagnostic, KernelWarning, Position, suggestion
from pypto_mlir.releases import RELEASES
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.host.files import replace_file
from pypto_mlir.runtime.settings import pinned_release

STDIO = "-"
_NOT_TEXT = re.compile("[\udc80-\udcff]")
"""What `surrogateescape` makes of bytes that are not UTF-8."""


class ArgumentParser(argparse.ArgumentParser):
    """A parser of arguments that suggests a misspelt flag, and exits with 1 as MLIR's tools do."""

    def __init__(self, program: str, description: str | None) -> None:
        self.flags: list[str] = []
        super().__init__(
            program,
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.add_argument(
            "--version", action="version", version=importlib.metadata.version("pypto-mlir")
        )

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        self.flags += (name for name in names if name.startswith("--"))
        return super().add_argument(*names, **settings)

    def add_release_flag(self) -> None:
        self.add_argument(
            "--release",
            choices=RELEASES,
            help=f"hold Python kernels to this release of the vendor's, as {RELEASE.name} does",
        )

    def hint_for(self, flag: str) -> str:
        """The end of the message about an unknown flag, whose name is given without dashes."""
        return suggestion(flag, (known.removeprefix("--") for known in self.flags), "--")

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments: --?([\w-]+)", message):
            message += self.hint_for(unknown[1])
        self.exit(1, f"{self.prog}: error: {message} (see --help)\n")


def pin_release(release: str | None, is_python: bool) -> None:
    """Applies `--release`, through the environment so that it holds in child processes too."""
    if release and not is_python:
        raise CompileError("--release applies to Python; IR and Ascend C have one meaning in all")
    if release:
        os.environ[RELEASE.name] = release
    if is_python:
        pinned_release()  # A wrong value is refused before the script has done anything.


def display_name(path: str) -> str:
    return "<stdin>" if path == STDIO else path


def read_text(path: str) -> str:
    """The text of a file or of standard input, with plain newlines and no byte order mark."""
    name, is_file = display_name(path), path != STDIO
    source = path if is_file else sys.stdin.fileno()
    with open(
        source, encoding="utf-8", errors="surrogateescape", newline="", closefd=is_file
    ) as file:
        saved = file.read(MAX_IR_CHARACTERS + 1)
    if len(saved) > MAX_IR_CHARACTERS:
        raise CompileError(f"input is limited to {MAX_IR_CHARACTERS >> 20} MiB", Position(name, 1))
    text = plain_text(saved)
    if stray := _NOT_TEXT.search(text):
        line = text.count("\n", 0, stray.start()) + 1
        raise CompileError(f"{name}:{line}: the file is not UTF-8 text; save it as UTF-8")
    # Diagnostics quote their line from here, so it is the line that was parsed.
    linecache.cache[name] = (len(text), None, [f"{line}\n" for line in text.split("\n")], name)
    return text


@compiling
def verified_module(text: str, path: str, context: Context | None = None) -> ModuleOp:
    """The module in the text that `read_text` gave for `path`, or in a piece of it."""
    verify_module(module := parse_module(text, display_name(path), context))
    return module


def read_module(path: str) -> ModuleOp:
    return verified_module(read_text(path), path)


def real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except FileNotFoundError as error:
        raise OSError(error.errno, "the working folder has been deleted", path) from None


def is_terminal(output: str) -> bool:
    if output == STDIO:
        return sys.stdout.isatty()
    if not Path(output).is_char_device():
        return False
    with open(os.open(output, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb") as device:
        return device.isatty()


def write_output(path: str, data: bytes) -> None:
    """Replaces a file whole or not at all."""
    if path == STDIO:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe.
        Path(path).write_bytes(data)
        return
    try:
        replace_file(Path(real_path(path)), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def print_diagnostic(program: str, diagnostic: Diagnostic) -> None:
    prefix = "" if diagnostic.position else f"{program}: {diagnostic.severity}: "
    print(f"{prefix}{diagnostic.report()}", file=sys.stderr)


@contextmanager
def kernel_warnings_to(receive: Callable[[KernelWarning], None]) -> Iterator[None]:
    """Hands over, at its end, the kernel warnings that Python's filters let through inside it."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    finally:
        for warning in caught:
            if isinstance(warning.message, KernelWarning):
                receive(warning.message)
            else:
                warnings.showwarning(
                    warning.message, warning.category, warning.filename, warning.lineno
                )


def kernel_warnings_printed(program: str) -> AbstractContextManager[None]:
    """Prints the kernel warnings of a block as a compiler does, and not as Python would."""
    return kernel_warnings_to(partial(print_diagnostic, program))


def run_command(program: str, body: Callable[[], int]) -> int:
    """The exit status of a command's body, whose errors are printed without a traceback."""
    try:
        return body()
    except Diagnostic as error:
        print_diagnostic(program, error)
    except BrokenPipeError:
        # The reader has gone. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        print(f"{program}: error: {subject}{error.strerror or error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
