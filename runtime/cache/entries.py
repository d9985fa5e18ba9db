"""What the cache keeps of a piece of native code, and its form as bytes."""

import io
import json
from enum import IntFlag
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

Imports = dict[str, str]
"""For each shared function that some code calls, the key of its unit."""


class Baseline(IntFlag):
    """The kinds of code that may at first be compiled with the least effort."""

    NONE = 0
    CHECKER = 1
    """The shared functions that compute nothing of a checked kernel's results."""
    KERNEL = 2
    """A kernel's own code, and the other shared functions."""
    ALL = CHECKER | KERNEL


class Part(NamedTuple):
    """An object file."""

    file: bytes
    source: bytes = b""
    """Its IR, if it is a baseline that is yet to be optimised."""
    baseline: Baseline = Baseline.NONE
    effort: str = ""
    """The name of the `Effort` that it is then to get."""


class Entry(NamedTuple):
    imports: Imports
    facts: Any
    """What the host must know about the code, as data that JSON can hold."""
    parts: list[Part]

    @property
    def baseline(self) -> Baseline:
        return reduce(or_, (part.baseline for part in self.parts), Baseline.NONE)

    def encode(self) -> bytes:
        index = [(len(file), len(source), *rest) for file, source, *rest in self.parts]
        header = json.dumps([self.imports, self.facts, index]).encode()
        return b"".join([header, b"\n", *(piece for part in self.parts for piece in part[:2])])

    @staticmethod
    def decode(payload: bytes) -> "Entry":
        stream = io.BytesIO(payload)
        imports, facts, index = json.loads(stream.readline())
        parts = [
            Part(stream.read(file), stream.read(source), Baseline(baseline), effort)
            for file, source, baseline, effort in index
        ]
        return Entry(imports, facts, parts)
