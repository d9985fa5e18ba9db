"""Aligned access. `memory` is an array of bytes that starts at the address; stores change it.

`dist` is the name of a distribution, and a loaded register comes back as 256 bytes.
"""

import numpy as np


def _parse(dist, lane_bytes):
    family, _, bits = dist.partition("_B")
    return family, int(bits) // 8 if bits else {"UNPK4": 1, "PACK4": 4}.get(dist, lane_bytes)


def load_align(memory, dist, lane_bytes):
    family, g = _parse(dist, lane_bytes)
    units, i = memory[:512].reshape(-1, g), np.arange(256 // g)
    if family == "DINTLV":
        return units[2 * i].ravel(), units[2 * i + 1].ravel()
    sources = {"NORM": i, "BRC": 0 * i, "US": i // 2, "DS": 2 * i, "UNPK": i // 2, "UNPK4": i // 4}
    result = units[(sources | {"BLK": i % (32 // g), "E2B": i * g // 32})[family]]
    result[i % {"UNPK": 2, "UNPK4": 4}.get(family, 1) != 0] = 0
    return result.ravel()


def load_blocks(memory, mask, stride):
    result = np.zeros((8, 32), np.uint8)
    for j in np.flatnonzero(mask.reshape(8, 32).any(axis=1)):
        result[j] = memory[32 * j * stride :][:32]
    return result.ravel()


def load_mask(memory, dist):
    k = np.arange(256)
    flags = np.unpackbits(memory[:64], bitorder="little").astype(bool)
    return flags[{"NORM": k, "US": k // 2, "DS": 2 * k}[dist]]


def store_align(memory, src, mask, dist, second=None):
    family, g = _parse(dist, src.itemsize)
    units = src.view(np.uint8).reshape(-1, g)
    if family == "FIRST_ELEMENT":
        memory[:g] = units[0]
    elif family == "INTLV":
        memory[:512] = np.hstack([units, second.view(np.uint8).reshape(-1, g)]).ravel()
    else:
        kept = {"NORM": g, "PACK": g // 2, "PACK4": 1}[family]
        for i in np.flatnonzero(mask[::g]):
            memory[i * kept : (i + 1) * kept] = units[i, :kept]


def store_blocks(memory, src, mask, stride):
    for byte, value in enumerate(src.view(np.uint8)):
        if mask[byte - byte % src.itemsize]:
            memory[byte // 32 * stride * 32 + byte % 32] = value


def store_mask(memory, mask, dist):
    packed = np.packbits(mask[:: {"NORM": 1, "PACK": 2}[dist]], bitorder="little")
    memory[: packed.size] = packed


def create_addr_reg(trips, strides, element_bytes):
    """The offset in bytes. `trips` has one entry for each enclosing loop, outermost first."""
    return element_bytes * sum(k * s for k, s in zip(trips[-len(strides) :], strides, strict=False))
