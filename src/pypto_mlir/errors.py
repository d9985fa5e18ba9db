"""Source positions, and the errors and warnings that point at them."""

import difflib
import linecache
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

CALLED_FROM = "called from here"
_LONGEST_QUOTED_LINE = 400

_warning_registries: dict[str, dict[Any, Any]] = {}
"""The warnings seen in each file, so that Python's default filter shows each only once."""
_first_warnings: dict[tuple[str, int, str], object] = {}
"""For a file, a line and a topic, the key of its first warning in that registry."""


def printable(file: str) -> str:
    """A file's name with its undecodable bytes escaped, as on standard error.

    Python holds them as surrogates, which `print` and most loggers refuse.
    """
    return file.encode(errors="backslashreplace").decode()


def _blank(character: str) -> str:
    """White space that a terminal shows as wide as the character."""
    if character == "\t":
        return character
    return "  " if unicodedata.east_asian_width(character) in ("W", "F") else " "


def _source_line(file: str, line: int) -> str:
    """A line of a regular file. A location in IR may also name a pipe or an endless device."""
    if "\0" in file or (os.path.exists(file) and not os.path.isfile(file)):
        return linecache.getline(file, line) if file in linecache.cache else ""
    return linecache.getline(file, line)


class Position(NamedTuple):
    """A place in the user's source. Lines and columns count from 1."""

    file: str
    line: int
    column: int = 1
    caller: "Position | None" = None
    """Where the function holding this place was called from."""

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.line}:{self.column}"

    def describe(self, severity: str, message: str, *, quote: bool = True) -> str:
        """The message in compiler form: position, source line, and the calls that led here."""
        lines = [f"{self}: {severity}: {message}"]
        text = _source_line(self.file, self.line).rstrip()
        if quote and text and len(text) <= _LONGEST_QUOTED_LINE:
            indent = "".join(map(_blank, text[: max(self.column - 1, 0)]))
            lines += [text, indent + "^"]
        if self.caller:
            lines.append(self.caller.describe("note", CALLED_FROM, quote=quote))
        return "\n".join(lines)


FindingKind = Literal[
    "race",
    "core-race",
    "mem-bar",
    "sync",
    "undefined",
    "bounds",
    "integer-trap",
    "pipeline",
    "quirk",
    "assert",
    "portability",
]
"""A `race` is between the pipes of one core, and a `core-race` between cores.

A `quirk` is code that the device builds and runs, but not as it reads.
"""


@dataclass(frozen=True)
class Finding:
    """A mistake that checked mode has found. The details are those of its first occurrence."""

    kind: FindingKind
    severity: Literal["error", "warning"]
    message: str
    fix: str
    position: Position | None
    other_position: Position | None = None
    """The second place involved, such as the earlier access of a race."""
    other_note: str = ""
    core: str = ""
    pipe: str | None = None
    iteration: tuple[int, ...] = ()
    """The trip of each enclosing loop, outermost first and counted from 0."""
    tile: str | None = None
    """The name of the tile or the tensor."""
    byte_range: range | None = None
    lanes: range | None = None
    count: int = 1
    overlapping: tuple[tuple[str, Position], ...] = ()
    """The names and declarations of the tiles that hold the bytes of a race, if several do."""

    @property
    def headline(self) -> str:
        return f"{self.message} [{self.kind}]"

    def notes(self, *, quote: bool = True) -> list[str]:
        facts = [
            self.core,
            f"pipe {self.pipe}" if self.pipe else "",
            f"iteration {', '.join(map(str, self.iteration))}" if self.iteration else "",
            f"{self.count} times" if self.count > 1 else "",
        ]
        notes = [f"  where: {'; '.join(fact for fact in facts if fact)}", f"  fix: {self.fix}"]
        if self.other_position:
            notes.append(self.other_position.describe("note", self.other_note, quote=quote))
        for name, position in self.overlapping:
            tile = f"'{name}'" if name else "this tile"
            note = f"{tile} is one of {len(self.overlapping)} that share those bytes"
            notes.append(position.describe("note", note, quote=False))
        return notes

    def __str__(self) -> str:
        text = self.headline
        if self.position:
            text = self.position.describe(self.severity, text)
        return "\n".join([text, *self.notes()])


class Diagnostic(Exception):
    """A message about a kernel, with the place that caused it where that is known."""

    severity = "error"
    findings: tuple[Finding, ...] = ()
    """The findings of checked mode: all of a launch's for an error, and its own for a warning."""

    def __init__(
        self, message: str, position: Position | None = None, notes: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.position = position
        self.notes = list(notes)

    def report(self, *, quote: bool = True) -> str:
        """The whole text, with or without the source lines."""
        text = self.message
        if self.position:
            text = self.position.describe(self.severity, text, quote=quote)
        return "\n".join([text, *self.notes])

    def __str__(self) -> str:
        return self.report()


class CompileError(Diagnostic):
    """A kernel, an IR file or a launch was refused before anything ran."""


class KernelError(Diagnostic, RuntimeError):
    """A running kernel did something that would fault or hang the device."""


class StrictError(CompileError, KernelError):
    """A warning from before a kernel runs, which `PYPTO_CHECK=strict` has made an error."""


class KernelWarning(Diagnostic, UserWarning):
    """A kernel did something irregular and carried on."""

    severity = "warning"
    _is_being_issued = False

    def __str__(self) -> str:
        """The text without its source lines, which whatever shows a warning adds itself."""
        return self.report(quote=False)

    def __format__(self, specification: str) -> str:
        """The text, without its position while Python shows it: Python puts that first itself."""
        text = str(self)
        if self._is_being_issued:
            text = text.removeprefix(f"{self.position}: {self.severity}: ")
        return format(text, specification)

    def issue(self) -> None:
        """Hands the warning to Python's filters, attributed to the kernel's own line."""
        file, line = self.position[:2] if self.position else ("<kernel>", 0)
        registry = _warning_registries.setdefault(file, {})
        # Python tells warnings apart by their text, whose numbers may differ at each launch.
        topic = self.findings[0].kind if self.findings else re.sub(r"\d+", "", self.message)
        key = str(self), type(self), line
        if registry.get(_first_warnings.get((file, line, topic))):
            registry[key] = True
        else:
            _first_warnings[file, line, topic] = key
        self._is_being_issued = True
        try:
            warnings.warn_explicit(self, KernelWarning, file, line, registry=registry)
        finally:
            self._is_being_issued = False


class PyptoProWarning(KernelWarning):
    """The base of the language's own warning classes, by which scripts filter."""


class CapacityUnknown(PyptoProWarning): ...


class CheckSkipped(PyptoProWarning): ...


class MutexMismatch(PyptoProWarning):
    """Overlapping tiles have hand-written mutex ids, but none in common."""


# The language's own error classes. Scripts catch them by name or by their builtin base.


class InvalidArgument(CompileError, ValueError): ...


class InvalidOperation(CompileError, ValueError): ...


class InvalidShape(CompileError, ValueError): ...


class InvalidVal(CompileError, ValueError): ...


class OutOfRange(CompileError, ValueError): ...


class InvalidFormat(CompileError, ValueError): ...


class InvalidTile(CompileError, ValueError): ...


class CommonExternal(CompileError, ValueError): ...


class InvalidType(CompileError, TypeError): ...


class NotSupported(CompileError, NotImplementedError): ...


class DynamicShapeUnsupported(CompileError, NotImplementedError): ...


class RuntimeFailure(CompileError, RuntimeError): ...


class CommonInner(CompileError, RuntimeError): ...


class PassInner(CompileError, RuntimeError): ...


class CodegenInner(CompileError, RuntimeError): ...


class NameNotFound(CompileError, NameError): ...


class KeyNotFound(CompileError, KeyError): ...


class BadFd(CompileError, OSError): ...


class ArgumentMismatch(InvalidShape, InvalidType):
    """An argument's shape or storage is wrong: the language raises either base for that."""


def suggestion(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A clause naming the closest of `known`, or nothing if none is close."""
    by_folded_name = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_folded_name, n=1)
    return f"; did you mean '{prefix}{by_folded_name[matches[0]]}'?" if matches else ""


def summary_of(error: BaseException) -> str:
    """An exception from code that is not ours, as its class and its text."""
    return f"{type(error).__name__}: {error}".strip().removesuffix(":")
