"""Preprocessed C++ as tokens that know their place in the user's files."""

import codecs
import os
import re
from typing import NamedTuple

from pypto_mlir.errors import Position

ENCODING = "latin-1"
"""An encoding of one character per byte, through which any text passes unchanged."""

_MARKER = re.compile(r'^# (\d+) "((?:[^"\\\n]|\\.)*)"([ \d]*)\n', re.MULTILINE)
_TOKEN = re.compile(
    r"""
    (?P<skipped>\n | ^\#.* | [^\S\n]+)
    | (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)
    | "(?:[^"\\\n]|\\.)*"?
    | '(?:[^'\\\n]|\\.)*'?
    | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
    | [\w$\x80-\xff]+
    | :: | -> | .
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_CLANG_MARK = '"<command line>"'
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def _file_name(quoted: str) -> str:
    return os.fsdecode(codecs.decode(quoted, "unicode_escape").encode(ENCODING))


def _with_plain_file_names(text: str) -> str:
    """The text without octal escapes in file names, which Clang writes but refuses to read."""

    def unescape(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 8)) if escape[1] else escape[0]

    return _MARKER.sub(lambda line: re.sub(r"\\([23][0-7]{2})|\\.", unescape, line[0]), text)


def _without_repeated_breaks(text: str, offset: int, count: int) -> str:
    """The text without the line breaks of a raw string that Clang repeats after its last line."""
    end = text.find("\n", offset)
    if _CLANG_MARK not in text or not text.startswith("\n" * (count + 1), end):
        return text
    return text[:end] + text[end + count :]


class Token(NamedTuple):
    text: str
    start: int
    file: str
    """The file's name, as a line marker spells it."""
    line: int
    column: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_name(self) -> bool:
        return re.fullmatch(r"(?!\d)[\w$\x80-\xff]+", self.text) is not None

    @property
    def position(self) -> Position:
        return Position(_file_name(self.file), self.line, self.column)

    def marker(self, *, after: bool = False) -> str:
        """Text that makes the compiler count on from the start of this token, or its end."""
        indent = self.column - 1 + after * len(self.text)
        return f'\n# {self.line} "{self.file}"\n{" " * min(indent, 200)}'


class Source:
    """The tokens outside system headers, between two empty ones."""

    def __init__(self, text: str) -> None:
        self.text = _with_plain_file_names(text)
        self.tokens = [Token("", 0, "", 1, 1)]
        self.system_files: set[str] = set()
        """The real paths of the system headers."""
        self._scan()
        self.tokens.append(Token("", len(self.text), "", 1, 1))
        self.partners: dict[int, int] = {}
        """For each bracket that has one, the index of its other half."""
        self.enclosing: list[str] = []
        """For each token, the innermost bracket that is open."""
        self._match_brackets()

    def __getitem__(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def after(self, index: int) -> int:
        """The next token, or the one after the brackets that this one opens."""
        return max(index, self.partners.get(index, index)) + 1

    def before(self, index: int) -> int:
        return min(index, self.partners.get(index, index)) - 1

    def _scan(self) -> None:
        text, skipped = self.text, set[str]()
        offset, file, line, line_start = 0, "", 1, 0
        while offset < len(text):
            if marker := _MARKER.match(text, offset):
                line, file, offset = int(marker[1]), marker[2], marker.end()
                # A system header's macro gets flag 3 too, but only entering a file gets flag 1.
                if {"1", "3"} <= set(marker[3].split()):
                    skipped.add(file)
                    self.system_files.add(os.path.realpath(_file_name(file)))
                if file in skipped:
                    following = _MARKER.search(text, offset)
                    offset = following.start() if following else len(text)
                line_start = offset
                continue
            match = _TOKEN.match(text, offset)
            assert match
            if not match["skipped"]:
                self.tokens.append(Token(match[0], offset, file, line, offset - line_start + 1))
            if breaks := match[0].count("\n"):
                line, line_start = line + breaks, offset + match[0].rindex("\n") + 1
            offset = match.end()
            if breaks and not match["skipped"]:
                text = self.text = _without_repeated_breaks(text, offset, breaks)

    def _match_brackets(self) -> None:
        opened: list[int] = []
        for index, token in enumerate(self.tokens):
            self.enclosing.append(self[opened[-1]] if opened else "")
            if token.text in _CLOSERS:
                opened.append(index)
            elif opened and token.text == _CLOSERS[self[opened[-1]]]:
                self.partners[index], self.partners[opened[-1]] = opened[-1], index
                opened.pop()
