"""Registers the kernels as `torch.ops.example.swiglu`, with shapes for tracing and a gradient."""

import torch

from kernel import swiglu_backward, swiglu_forward

library = torch.library.Library("example", "DEF")
library.define("swiglu(Tensor gate, Tensor up) -> Tensor")
library.define("swiglu_backward(Tensor grad, Tensor gate, Tensor up) -> Tensor[]")
library.impl("swiglu", swiglu_forward, "NPU")
library.impl("swiglu_backward", swiglu_backward, "NPU")


@torch.library.register_fake("example::swiglu")
def forward_shape(gate, up):
    return gate.new_empty(gate.shape)


@torch.library.register_fake("example::swiglu_backward")
def backward_shapes(grad, gate, up):
    return [gate.new_empty(gate.shape), up.new_empty(up.shape)]


def save_inputs(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def backward(ctx, grad):
    return tuple(torch.ops.example.swiglu_backward(grad, *ctx.saved_tensors))


torch.library.register_autograd("example::swiglu", backward, setup_context=save_inputs)
swiglu = torch.ops.example.swiglu.default
