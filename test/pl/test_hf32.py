"""FP32 products at the precision of HF32."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.pl import hf32
from support.checked_cases import findings_of
from support.kernels import kernel, line_of, tile
from support.releases import expect_verdicts

F32, Space = pl.DT_FP32, pl.MemorySpace
M, K, N = 32, 24, 48
ENABLE, DISABLE, AWAY, EVEN, BY_VALUE = range(1, 6)


def staged(tensor, space, addr):
    mat = tile(tensor.shape, F32, Space.Mat, addr=addr)
    result = tile(tensor.shape, F32, space)
    pl.load(mat, tensor, [0, 0])
    pl.system.bar_all()
    pl.move(result, mat)
    pl.system.bar_all()
    return result


@pl.jit(sanitizer=True)
def products(
    a: pl.Tensor[[M, K], F32],
    b: pl.Tensor[[K, N], F32],
    biases: pl.Tensor[[1, N], F32],
    steps: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32],
    mode: pl.DT_INT32,
    y: pl.Tensor[[2, pl.DYNAMIC, 2, M, N], F32],
):
    """After each step, `bias + a @ b` and that plus `a @ b`."""
    with pl.section_cube():
        left, right = staged(a, Space.Left, 0), staged(b, Space.Right, 8192)
        bias, acc = staged(biases, Space.Bias, 16384), tile([M, N], F32, Space.Acc)
        for i in pl.range(steps.shape[0]):
            if steps[i] == ENABLE:
                pl.system.enable_hf32()
            elif steps[i] == DISABLE:
                pl.system.disable_hf32()
            elif steps[i] == AWAY:
                pl.system.set_hf32_round_mode(pl.HF32RoundMode.NEAREST_AWAY)
            elif steps[i] == EVEN:
                pl.system.set_hf32_round_mode(mode=pl.HF32RoundMode.NEAREST_EVEN)
            elif steps[i] == BY_VALUE:
                pl.system.set_hf32_round_mode(mode)
            pl.matmul(acc, left, right, bias)
            pl.system.bar_all()
            pl.store(y, acc, [pl.get_block_idx(), i, 0, 0, 0])
            pl.system.bar_all()
            pl.matmul_acc(acc, acc, left, right)
            pl.system.bar_all()
            pl.store(y, acc, [pl.get_block_idx(), i, 1, 0, 0])
            pl.system.bar_all()


def run(a, b, steps, bias=0.0, mode=1):
    """The results of the second block, which must not inherit the state of the first."""
    a, b = (np.broadcast_to(v, s).astype(np.float32) for v, s in ((a, (M, K)), (b, (K, N))))
    y, biases = np.zeros((2, len(steps), 2, M, N), np.float32), np.full((1, N), bias, np.float32)
    assert findings_of(products[2], a.copy(), b.copy(), biases, np.int32(steps), mode, y) == []
    return y[1]


def test_the_switch_and_the_mode_are_separate_state():
    tie, steps = 1 + 2**-11, [0, ENABLE, AWAY, DISABLE, ENABLE, EVEN, BY_VALUE]
    y = run(tie, np.eye(K, N), steps, mode=0)
    assert y[:, 0, 0, 0].tolist() == [tie, 1, 1 + 2**-10, tie, 1 + 2**-10, 1, 1 + 2**-10]


@pytest.mark.parametrize("mode", [AWAY, EVEN])
def test_both_operands_are_rounded_up_to_the_ends_of_the_range(mode):
    bits = np.random.default_rng(0).integers(0, 2**32, N, np.uint32)
    bits[:20] = bits[:20] & 0xFFFFE000 | 0x1000
    bits[20:28] = [0x7F7FFFFF, 0xFF800000, 0x7F800001, 0xFFFFFFFF, 0x1000, 0x3000, 0x7FFFFF, 0]
    values = bits.view(np.float32)
    expected = hf32.rounded(values, mode == AWAY)
    a, b = np.zeros((M, K), np.float32), np.zeros((K, N), np.float32)
    a[:, -1], b[-1] = values[:M], 1
    np.testing.assert_array_equal(run(a, b, [mode, ENABLE])[1, 0, :, -1], expected[:M])
    a[:, -1], b[-1] = 1, values
    np.testing.assert_array_equal(run(a, b, [mode, ENABLE])[1, 0, -1], expected)


def test_the_bias_and_the_sums_keep_their_precision():
    value, bias = 1 + 2**-10, 1 + 2**-19
    first, second = run(value + 2**-13, value * np.eye(K, N), [ENABLE], bias)[0, :, 0, 0]
    assert (first, second) == (bias + value**2, bias + 2 * value**2)


@pytest.mark.parametrize("mode", [2, -1])
def test_another_mode_faults(mode):
    with pytest.raises(KernelError, match=rf"mode {mode}, but it must be 0 \(NEAREST_AWAY\)") as e:
        run(1, 1, [BY_VALUE], mode=mode)
    assert line_of(e.value) == "pl.system.set_hf32_round_mode(mode)"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("with pl.section_vector(): pl.system.enable_hf32()", "runs on a cube core"),
        ("pl.system.disable_hf32()", "runs on a cube core"),
        ("pl.system.set_hf32_round_mode(0)\nwith pl.section_vector(): pass", "runs on a cube core"),
        ("with pl.section_cube(): pl.system.set_hf32_round_mode(2)", "has the mode 2"),
        ("with pl.section_cube(): pl.system.set_hf32_round_mode(1.0)", "an integer scalar"),
        ("with pl.section_cube(): pl.system.set_hf32_round_mode(pl.ND)", "pl.HF32RoundMode"),
    ],
)
def test_refusals(body, message):
    with pytest.raises(CompileError, match=message) as caught:
        kernel("n: pl.DT_INT64", body).definition.translate()
    assert "hf32" in line_of(caught.value)


@pytest.mark.parametrize("sections", [["cube"], ["vector", "cube"]])
def test_outside_sections_it_is_for_the_cube_core_of_the_newest_release(sections):
    lines = ["pl.system.enable_hf32()", *(f"with pl.section_{kind}(): pass" for kind in sections)]
    expect_verdicts(kernel("n: pl.DT_INT64", "\n".join(lines)), "refuse run run", "enable_hf32")
