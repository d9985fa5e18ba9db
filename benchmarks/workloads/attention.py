"""Flash attention on FP16 heads. PyTorch works on FP32 copies."""

import numpy as np
import torch

from .common import Job, close_to, example, output, workload

flash = example("flash_attention")


def attention(kernel, rng, scale, is_causal=True, head=128):
    length = 2048 if scale > 2 else 1024 if scale >= 1 else 128
    heads = max(int(scale * 2048) // length, 1)
    q, k, v = rng.normal(size=(3, heads, length, head)).astype(np.float16)
    wide = [torch.from_numpy(x).float()[None] for x in (q, k, v)]
    sdpa = torch.nn.functional.scaled_dot_product_attention
    expected = sdpa(*(x.double() for x in wide), is_causal=is_causal).numpy()
    peers = {"PyTorch": lambda: sdpa(*wide, is_causal=is_causal)}
    arguments = (q, k, v, output(q.shape, np.float16))
    return Job(kernel, arguments, peers, close_to(expected, atol=4e-3), blocks=16)


WORKLOADS = [workload("causal attention", attention, flash.attention, unit="cube")]
VARIANTS = []
