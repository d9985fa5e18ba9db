"""Times launches and torch's operators on `npu` tensors against CPU tensors. Prints Markdown.

The two take turns, and each figure is the best of its runs.
"""

import os
import tempfile
import timeit
from functools import partial

import torch
import torch.nn.functional as F

import pypto_pro.language as pl


@pl.jit
def add(
    x: pl.Tensor[[1, 64], pl.DT_FP32],
    y: pl.Tensor[[1, 64], pl.DT_FP32],
    out: pl.Tensor[[1, 64], pl.DT_FP32],
):
    tiles = pl.make_tile_group(
        type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1]
    )
    pl.load(tiles[0], x, [0, 0])
    pl.load(tiles[1], y, [0, 0])
    pl.add(tiles[0], tiles[0], tiles[1])
    pl.store(out, tiles[0], [0, 0])


def launch_twice(x, y, first, second):
    add(x, y, first)
    add(x, y, second)


def attend(q):
    return F.scaled_dot_product_attention(q, q, q, is_causal=True)


def train(x):
    weight = x.detach().requires_grad_()
    F.gelu(x @ weight).sum().backward()


ROW, LARGE = (1, 64), (2048, 2048)
CASES = {
    "a warm launch": (add, [ROW] * 3),
    "two launches, with different outputs": (launch_twice, [ROW] * 4),
    "add, 64 elements": (torch.add, [ROW] * 2),
    "add, 16 MiB": (torch.add, [LARGE] * 2),
    "add, 128 MiB": (torch.add, [(8192, 4096)] * 2),
    "add in place, 16 MiB": (torch.Tensor.add_, [LARGE] * 2),
    "conversion to BF16, 16 MiB": (torch.Tensor.bfloat16, [LARGE]),
    "`zeros_like`, 16 MiB": (torch.zeros_like, [LARGE]),
    "`randn_like`, 16 MiB": (torch.randn_like, [LARGE]),
    "softmax, 16 MiB": (partial(torch.softmax, dim=1), [LARGE]),
    "RMS norm, 16 MiB": (partial(F.rms_norm, normalized_shape=[2048]), [LARGE]),
    "matmul, 1024³": (torch.matmul, [(1024, 1024)] * 2),
    "convolution, 3×3": (F.conv2d, [(8, 64, 64, 64), (64, 64, 3, 3)]),
    "causal attention, 8 heads of 1024×64": (attend, [(1, 8, 1024, 64)]),
    "a layer's forward and backward pass, 1024²": (train, [(1024, 1024)]),
}


def main():
    print("| Work | CPU tensors | `npu` tensors | Ratio |\n|---|---|---|---|")
    for name, (function, shapes) in CASES.items():
        calls = [
            partial(function, *(torch.rand(shape, device=device) for shape in shapes))
            for device in ("cpu", "npu")
        ]
        number = 200 if shapes[0] == ROW else 2
        rounds = [[timeit.timeit(call, number=number) for call in calls] for _ in range(30)]
        cpu, npu = (min(times) / number for times in zip(*rounds, strict=True))
        print(f"| {name} | {cpu * 1e6:,.1f} µs | {npu * 1e6:,.1f} µs | {npu / cpu:.2f}× |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYPTO_CACHE_DIR"] = folder
        main()
