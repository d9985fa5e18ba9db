"""SwiGLU, `silu(gate) * up`, in FP32: a kernel for each direction, and their wrappers."""

import torch
import torch_npu

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

LANES, CHUNK = 64, 4096


@pl.vector_function
def forward_chunk(gates, ups, outs, count):
    for at in pl.range(0, count, LANES):
        mask = vf.update_mask(count - at, dtype=pl.DT_FP32)
        gate, up = vf.load_align(gates, at), vf.load_align(ups, at)
        divisor = vf.neg(gate, mask)
        divisor = vf.exp(divisor, mask)
        divisor = vf.adds(divisor, 1.0, mask)
        silu = vf.div(gate, divisor, mask)
        out = vf.mul(silu, up, mask)
        vf.store_align(outs + at, out, mask)


@pl.vector_function
def backward_chunk(grads, gates, ups, gate_grads, up_grads, count):
    one = vf.full(1.0)
    for at in pl.range(0, count, LANES):
        mask = vf.update_mask(count - at, dtype=pl.DT_FP32)
        grad, gate, up = vf.load_align(grads, at), vf.load_align(gates, at), vf.load_align(ups, at)
        divisor = vf.neg(gate, mask)
        divisor = vf.exp(divisor, mask)
        divisor = vf.add(divisor, one, mask)
        sigmoid = vf.div(one, divisor, mask)
        silu = vf.mul(gate, sigmoid, mask)
        # The slope of silu is sigmoid + silu * (1 - sigmoid).
        slope = vf.sub(one, sigmoid, mask)
        slope = vf.mul(silu, slope, mask)
        slope = vf.add(sigmoid, slope, mask)
        scaled = vf.mul(grad, up, mask)
        gate_grad, up_grad = vf.mul(scaled, slope, mask), vf.mul(grad, silu, mask)
        vf.store_align(gate_grads + at, gate_grad, mask)
        vf.store_align(up_grads + at, up_grad, mask)


def double_buffer(number):
    kind = pl.TileType(shape=[1, CHUNK], dtype=pl.DT_FP32)
    ids = [2 * number, 2 * number + 1]
    return pl.make_tile_group(type=kind, addrs=number * 2 * CHUNK * 4, mutex_ids=ids)


def next_tile(group, count):
    tile = group.next()
    pl.set_validshape(tile, [1, count])
    return tile


def load_next(group, tensor, start, count):
    tile = next_tile(group, count)
    pl.load(tile, tensor, [0, start])
    return tile


@pl.jit
def forward_kernel(
    gate: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    up: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    out: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
):
    gates, ups, outs = double_buffer(0), double_buffer(1), double_buffer(2)
    size = gate.shape[1]
    with pl.section_vector():
        for start in pl.range(pl.get_block_idx() * CHUNK, size, pl.get_block_num() * CHUNK):
            count = pl.min(CHUNK, size - start)
            a, b = load_next(gates, gate, start, count), load_next(ups, up, start, count)
            result = next_tile(outs, count)
            forward_chunk(a, b, result, count)
            pl.store(out, result, [0, start])


@pl.jit
def backward_kernel(
    grad: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    gate: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    up: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    gate_grad: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    up_grad: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
):
    grads, gates, ups = double_buffer(0), double_buffer(1), double_buffer(2)
    gate_grads, up_grads = double_buffer(3), double_buffer(4)
    size = gate.shape[1]
    with pl.section_vector():
        for start in pl.range(pl.get_block_idx() * CHUNK, size, pl.get_block_num() * CHUNK):
            count = pl.min(CHUNK, size - start)
            g = load_next(grads, grad, start, count)
            a, b = load_next(gates, gate, start, count), load_next(ups, up, start, count)
            da, db = next_tile(gate_grads, count), next_tile(up_grads, count)
            backward_chunk(g, a, b, da, db, count)
            pl.store(gate_grad, da, [0, start])
            pl.store(up_grad, db, [0, start])


def launch(kernel, inputs: list[torch.Tensor], output_count: int) -> list[torch.Tensor]:
    first = inputs[0]
    for x in inputs:
        if x.device.type != "npu" or x.device != first.device:
            raise ValueError(f"swiglu needs its tensors on one npu, but one is on {x.device}")
        if x.dtype != torch.float32:
            raise TypeError(f"swiglu needs float32, not {x.dtype}")
        if x.shape != first.shape:
            raise ValueError(f"swiglu needs equal shapes, not {first.shape} and {x.shape}")
    outputs = [torch.empty(first.shape, device=first.device) for _ in range(output_count)]
    if first.numel():
        cores = torch_npu.npu.get_device_properties(first.device).vector_core_num
        blocks = min(cores, -(-first.numel() // CHUNK))
        flat = [x.contiguous().view(1, -1) for x in inputs + outputs]
        kernel[torch_npu.npu.current_stream(), blocks](*flat)
    return outputs


def swiglu_forward(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return launch(forward_kernel, [gate, up], 1)[0]


def swiglu_backward(grad: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> list[torch.Tensor]:
    return launch(backward_kernel, [grad, gate, up], 2)
