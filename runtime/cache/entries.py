"""What the cache keeps of a piece of native code, and its form as bytes."""

import json
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

Imports = dict[str, str]
"""For each shared function that some code calls, the key of its unit."""


class Entry(NamedTuple):
    imports: Imports
    facts: Any
    """What the host must know about the code, as data that JSON can hold."""
    files: list[bytes]
    """The object files."""
    sources: list[bytes]
    """For each file, its IR if it is a baseline that is yet to be optimised, and else nothing."""

    def encode(self) -> bytes:
        pieces = [*self.files, *self.sources]
        header = json.dumps([self.imports, self.facts, list(map(len, pieces))])
        return b"".join([header.encode(), b"\n", *pieces])

    @staticmethod
    def decode(payload: bytes) -> "Entry":
        imports, facts, sizes = json.loads(payload[: (start := payload.index(b"\n") + 1)])
        pieces = [payload[at:end] for at, end in pairwise(accumulate(sizes, initial=start))]
        return Entry(imports, facts, pieces[: len(sizes) // 2], pieces[len(sizes) // 2 :])
