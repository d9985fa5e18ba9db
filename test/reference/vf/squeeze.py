import numpy as np

from reference.vf.mask import active


def squeeze(src, mask):
    kept = src[active(mask, src)]
    return np.concatenate([kept, np.zeros(len(src) - len(kept), src.dtype)])


def squeeze_store_unalign(memory, src, pending, ar):
    """Changes the bytes `memory`, and gives the new AR."""
    memory[ar : ar + pending] = src.view(np.uint8)[:pending]
    return ar + pending
