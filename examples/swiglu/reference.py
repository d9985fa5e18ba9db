"""What the kernels must compute, by torch on the CPU in FP64."""

import torch


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return (torch.nn.functional.silu(gate.double()) * up.double()).float()
