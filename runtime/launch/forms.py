"""The form of a packed launch: all of it but where its buffers lie and the scalars that are data.

A launch on fresh arrays must be recognised in a fraction of its own time, which may be 3 µs. Loops
would take twice that time, so the code is generated.
"""

import struct
from collections.abc import Callable, Collection, Mapping
from itertools import combinations, groupby
from typing import Any

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.arguments import BufferArgument
from pypto_mlir.runtime.launch.arguments import Words

SIZE = BufferArgument.size.word - BufferArgument.address.word
"""How many words after its address a buffer's size is."""

Overlap = tuple[int, int, int]
"""The positions of two buffers that share bytes, and the distance between their addresses."""
Form = tuple[Any, ...]
"""The words that count, whether each buffer is absent, and last a tuple of `Overlap`s."""


def form_reader(
    length: int, addresses: Mapping[int, int], written: Collection[int], ignored: Collection[int]
) -> Callable[[Words], Form]:
    """The function that gives the form of a launch of `length` words, without the `ignored` ones.

    `addresses` has the word of each buffer, by its position. Overlap counts only with a buffer
    that is `written`.
    """
    places = {*addresses.values()}
    counted = "".join(
        f"{len(list(run)) * abi.WORD_BYTES}{'x' if is_skipped else 's'}"
        for is_skipped, run in groupby(range(length), {*places, *ignored}.__contains__)
    )
    places |= {word + SIZE for word in places}
    spans = "".join("Q" if word in places else f"{abi.WORD_BYTES}x" for word in range(length))
    pairs = [pair for pair in combinations(addresses, 2) if any(k in written for k in pair)]
    tests = [f"-size{a} < start{a} - start{b} < size{b}" for a, b in pairs]
    overlaps = "".join(
        f"({a}, {b}, start{a} - start{b}) if {test} else None, "
        for (a, b), test in zip(pairs, tests, strict=True)
    )
    is_any = " or ".join(tests) or "False"
    text = (
        "def read(words):\n"
        f"    [{''.join(f'start{k}, size{k}, ' for k in addresses)}] = spans(words)\n"
        f"    overlaps = (*filter(None, ({overlaps})),) if {is_any} else ()\n"
        f"    return counted(words), {''.join(f'not start{k}, ' for k in addresses)}overlaps"
    )
    scope: dict[str, Any] = {
        "counted": struct.Struct(f"={counted}").unpack,
        "spans": struct.Struct(f"={spans}").unpack,
    }
    exec(text, scope)
    return scope["read"]
