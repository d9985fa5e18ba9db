"""Runs the samples of torch's own operator database on the device and on the CPU, and compares.

    python test/npu/operator_sweep.py [SAMPLES_PER_OPERATOR [DTYPE...]]

It is a script, since importing the database changes torch's global settings.
"""

import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import pypto_pro  # noqa: F401
from pypto_mlir.runtime.npu import generator

DEVICE = torch.device("npu:3")
SKIPPED = {
    "logspace": "some samples name no device",
    "tensor_split": "its indices must stay on the CPU",
    "to_sparse": "refused",
    "nn.functional.linear_cross_entropy": "chooses its precision by device",
}
UNWRITTEN_OUT = {"fft.ihfft2", "fft.ihfftn", "native_batch_norm", "_native_batch_norm_legit"}
"""These leave an `out=` tensor of the wrong size as it is."""


def copied(value, device):
    if isinstance(value, torch.Tensor):
        copy = torch.empty_like(value, device=device).copy_(value.detach())
        return copy.requires_grad_(value.requires_grad)
    return device if str(value) == "cpu" else value


def tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def with_gradients(op, *arguments, **keywords):
    result = op(*arguments, **keywords)
    losses = [tensor.abs().sum() for tensor in tensors(result) if tensor.requires_grad]
    leaves = [tensor for tensor in tensors((arguments, keywords)) if tensor.requires_grad]
    return result, losses and torch.autograd.grad(losses, leaves, allow_unused=True)


@torch.no_grad()
def in_place(op, *arguments, **keywords):
    return op.inplace_variant(*arguments, **keywords), arguments[0]


@torch.no_grad()
def into_outputs(op, *arguments, **keywords):
    result = op(*arguments, **keywords)
    result = tuple(result) if isinstance(result, tuple) else result
    sizes = (0,) if op.name in UNWRITTEN_OUT else (0, 1)
    outputs = [tree_map(lambda tensor, n=n: tensor.new_empty(n), result) for n in sizes]
    for out in outputs:
        op(*arguments, **keywords, out=out)
    return outputs


def run(form, op, sample, device):
    torch.manual_seed(0)
    arguments, keywords = tree_map(
        lambda value: copied(value, device), ((sample.input, *sample.args), sample.kwargs)
    )
    return tree_leaves(form(op, *arguments, **keywords))


def compare(actual, expected, is_undefined):
    for got, wanted in zip(actual, expected, strict=True):
        if isinstance(wanted, torch.Tensor):
            assert (got.device, got.shape, got.dtype) == (DEVICE, wanted.shape, wanted.dtype)
            got = got.cpu()
        if wanted is not None and not is_undefined:
            torch.testing.assert_close(got, wanted, equal_nan=True, atol=1e-4, rtol=1e-4)


def cases(count, dtypes):
    for op in op_db:
        for dtype in () if op.name in SKIPPED else dtypes & set(op.supported_dtypes("cpu")):
            has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            samples = list(op.sample_inputs("cpu", dtype, requires_grad=has_gradient))
            for sample in samples[:: -(-len(samples) // count) or 1]:
                if all(t.layout is torch.strided for t in tensors((sample.input, sample.args))):
                    forms = [with_gradients, op.inplace_variant and in_place]
                    forms.append(op.supports_out and into_outputs)
                    yield from ((form, op, sample) for form in forms if form)


def main(count="2", *dtypes):
    warnings.simplefilter("ignore")
    torch.npu.set_device(DEVICE)
    generator._SALT = 0  # Random operators then match too.
    ran = failed = 0
    for case in cases(int(count), {getattr(torch, name) for name in dtypes or ["float32"]}):
        form, op, sample = case
        try:
            expected = run(*case, torch.device("cpu"))
        except Exception:  # Not every sample suits every form.
            continue
        ran += 1
        try:
            compare(run(*case, DEVICE), expected, is_undefined="empty" in op.name)
        except Exception as error:
            failed += 1
            print(op.name, form.__name__, sample.summary(), error)
    print(f"{ran} calls of {len(op_db)} operators, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
