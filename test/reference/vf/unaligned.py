"""Unaligned access. `memory` is an array of bytes that starts at the address; stores change it."""

import numpy as np


def load_unalign(memory):
    return memory[:256].copy()


def store_unalign(memory, src, count):
    data = src[: max(count, 0)].view(np.uint8)
    memory[: data.size] = data


def store_mask_unalign(memory, mask, element_bytes):
    packed = np.packbits(mask[::element_bytes], bitorder="little")
    memory[: packed.size] = packed


load, store = load_unalign, store_unalign
