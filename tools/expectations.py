"""`--verify-diagnostics`: the `expected-error`, `-warning` and `-note` comments of MLIR's tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pypto_mlir.errors import CALLED_FROM, CompileError, Diagnostic, Position

_DIRECTIVE = re.compile(r"\bexpected-(error|warning|note|remark)(-re)?\b")
_ARGUMENTS = re.compile(r"\s*(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}\s*$")
_PLACED_NOTE = re.compile(r"(.*?):(\d+):(\d+): note: (.*)")
_QUOTED_SOURCE = re.compile(r"\n.*\n[ \t]*\^$", re.MULTILINE)
_ALWAYS_OPTIONAL = "see current operation: "
"""The start of a note that MLIR leaves out when it verifies diagnostics."""


class _Message(NamedTuple):
    """An error, a warning, or one of the notes attached to either."""

    severity: str
    text: str
    position: Position | None


@dataclass(frozen=True)
class _Expectation:
    """What one comment expects."""

    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]
    written_at: Position

    def matches(self, message: _Message) -> bool:
        line = message.position.line if message.position else None
        same_place = (self.severity, self.line) == (message.severity, line)
        return same_place and self.pattern.search(message.text) is not None


def _messages(diagnostic: Diagnostic) -> Iterator[_Message]:
    """A diagnostic and its notes. As in MLIR, a note with no position has the diagnostic's."""
    position = diagnostic.position
    yield _Message(diagnostic.severity, diagnostic.message, position)
    notes = diagnostic.notes
    if position and position.caller:
        notes = [position.caller.describe("note", CALLED_FROM, quote=False), *notes]
    for line in (line for note in notes for line in _QUOTED_SOURCE.sub("", note).splitlines()):
        if placed := _PLACED_NOTE.fullmatch(line):
            file, number, column, text = placed.groups()
            yield _Message("note", text, Position(file, int(number), int(column)))
        else:
            yield _Message("note", line.strip().removeprefix("note: "), position)


def _pattern(text: str, is_regex: bool, position: Position) -> re.Pattern[str]:
    """The pattern of an expected text. In the `-re` form, inner double braces hold a regex."""
    pieces = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
    try:
        return re.compile(
            "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces))
        )
    except re.error as error:
        raise CompileError(f"invalid regular expression: {error}", position) from None


def _target_line(lines: list[str], number: int, designator: str | None) -> int | None:
    if designator == "unknown":
        return None
    if designator not in ("above", "below"):
        return number + int(designator or 0)
    step = 1 if designator == "below" else -1
    number += step
    while 1 <= number <= len(lines) and _DIRECTIVE.search(lines[number - 1]):
        number += step
    return number


def _expectations(text: str, file: str) -> list[_Expectation]:
    lines, found = text.split("\n"), list[_Expectation]()
    for number, line in enumerate(lines, 1):
        comment = line.find("//")
        if comment < 0 or not (directive := _DIRECTIVE.search(line, comment)):
            continue
        position = Position(file, number, directive.start() + 1)
        if arguments := _ARGUMENTS.match(line, directive.end()):
            designator, message = arguments.groups()
            pattern = _pattern(message, bool(directive[2]), position)
            target = _target_line(lines, number, designator)
            found.append(_Expectation(directive[1], target, message, pattern, position))
        elif "{{" in line:
            raise CompileError(f"write this as `{directive[0]} @+1 {{{{message}}}}`", position)
    return found


def mismatches(
    text: str, file: str, produced: Sequence[Diagnostic], *, only_expected: bool = False
) -> list[CompileError]:
    """An error for each diagnostic that no comment expects, and each comment left unmet.

    A text that expects any note must expect them all, as in MLIR. One that expects none may omit
    them, so that a new note breaks no test. `only_expected` allows every unexpected diagnostic.
    """
    expected = _expectations(text, file)
    pending, errors = list(expected), list[CompileError]()
    checks_notes = any(expectation.severity == "note" for expectation in expected)
    for message in (message for diagnostic in produced for message in _messages(diagnostic)):
        is_optional = message.severity == "note" and (
            not checks_notes or message.text.startswith(_ALWAYS_OPTIONAL)
        )
        if met := next((candidate for candidate in pending if candidate.matches(message)), None):
            pending.remove(met)
        elif not (only_expected or is_optional or any(e.matches(message) for e in expected)):
            problem = f"unexpected {message.severity}: {message.text}"
            errors.append(CompileError(problem, message.position))
    return errors + [
        CompileError(f'expected {unmet.severity} "{unmet.text}" was not produced', unmet.written_at)
        for unmet in pending
    ]
