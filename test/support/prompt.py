"""Running a kernel under the debugger, with commands in place of a user."""

import io
import linecache
import re
import warnings
from contextlib import nullcontext, redirect_stdout
from unittest import mock

import pytest

from pypto_mlir.runtime.debug.stepping import breakpoints

_PROMPT = re.compile(r"\(((?:vector|cube) core \d+(?:, thread \d+ of block \d+)?)\) ")


class Transcript:
    """`first` is the text before the first prompt, and `replies` what follows each prompt."""

    def __init__(self, text):
        self.text = text
        self.first, *rest = _PROMPT.split(text)
        self.prompts, self.replies = rest[::2], [reply.strip() for reply in rest[1::2]]

    @property
    def stops(self):
        """The source line of each stop, after `--Return--` or `--Call--` if it has that."""
        found = re.findall(r"(?:--(\w+)--\n)?> \S+\(\d+\)\w+\(\).*\n-> (.*)", self.text)
        return [f"{kind}: {line}" if kind else line for kind, line in found]


def debug(launch, *arguments, commands=(), raises=None, keep_breakpoints=False):
    if not keep_breakpoints:
        breakpoints.table.__init__()
        breakpoints.table.clear()
    stdin = io.StringIO("".join(f"{command}\n" for command in commands))
    with (
        mock.patch("sys.stdin", stdin),
        redirect_stdout(io.StringIO()) as output,
        warnings.catch_warnings(action="ignore"),
        pytest.raises(raises) if raises else nullcontext(),
    ):
        launch(*arguments)
    return Transcript(output.getvalue())


def line_number(function, text):
    """The number of the only line of a function's file that holds some text."""
    lines = linecache.getlines(getattr(function, "__wrapped__", function).__code__.co_filename)
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number
