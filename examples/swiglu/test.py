"""Run `pytest` in this folder."""

import os

import pytest
import torch
import torch_npu

import reference
from kernel import swiglu_forward
from ops import swiglu

DEVICE = f"npu:{os.environ.get('TILE_FWK_DEVICE_ID', 0)}"

pytestmark = pytest.mark.soc("950")


@pytest.fixture(autouse=True)
def device():
    torch_npu.npu.set_device(DEVICE)
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(1,), (3, 100), (2, 67, 2049), (0, 8)])
def test_values_and_gradients(shape):
    on_host = [torch.randn(shape, requires_grad=True) for _ in range(2)]
    on_device = [x.detach().to(DEVICE).requires_grad_() for x in on_host]
    expected, actual, grad = reference.swiglu(*on_host), swiglu(*on_device), torch.randn(shape)
    expected.backward(grad)
    actual.backward(grad.to(DEVICE))
    torch_npu.npu.synchronize()
    torch.testing.assert_close(actual.cpu(), expected)
    torch.testing.assert_close(
        [x.grad for x in on_device], [x.grad for x in on_host], check_device=False
    )


def test_halves_of_one_projection():
    both = torch.randn(5, 256, device=DEVICE)
    expected = reference.swiglu(*both.cpu().chunk(2, -1))
    torch.testing.assert_close(swiglu(*both.chunk(2, -1)).cpu(), expected)


def test_the_registration():
    inputs = tuple(torch.randn(4, 8, device=DEVICE, requires_grad=True) for _ in range(2))
    # Torch's fourth check, of autograd's dispatch keys, knows only its built-in devices.
    checks = ("test_schema", "test_faketensor", "test_aot_dispatch_dynamic")
    assert set(torch.library.opcheck(swiglu, inputs, test_utils=checks).values()) == {"SUCCESS"}


def test_the_wrapper_checks_its_arguments():
    x = torch.ones(4, device=DEVICE)
    with pytest.raises(ValueError, match="one is on cpu"):
        swiglu_forward(x, x.cpu())
    with pytest.raises(ValueError, match="equal shapes"):
        swiglu_forward(x, x[:2])
    with pytest.raises(TypeError, match="float32"):
        swiglu_forward(x, x.half())
