"""Kernels on device tensors, in the ND and NZ formats."""

import copy
import io
import pickle

import numpy as np
import pytest

import pypto_pro.language as pl
from pypto_mlir import CompileError

torch = pytest.importorskip("torch")
torch_npu = pytest.importorskip("torch_npu")
ND, NZ = torch_npu.Format.ND, torch_npu.Format.FRACTAL_NZ


@pl.jit
def increment(x: pl.Tensor[[2], pl.DT_FP32], y: pl.Tensor[[2], pl.DT_FP32]):
    y[0] = x[0] + 1


@pl.jit
def copy_bytes(source: pl.Ptr[pl.DT_UINT8], target: pl.Ptr[pl.DT_UINT8], count: pl.DT_INT64):
    x, y = pl.make_tensor(source, [count], [1]), pl.make_tensor(target, [count], [1])
    for index in pl.range(count):
        y[index] = x[index]


def test_a_kernel_writes_to_the_device_s_memory():
    for start in range(3):  # The later launches take the fast path.
        host = torch.full((2,), float(start))
        x, y = host.npu(), torch.empty(2, device="npu")
        version = y._version
        increment[torch.npu.current_stream(), 1](x, y)
        assert (y[0].item(), y[1].isnan().item(), y._version) == (start + 1, True, version + 1)
        increment(x, x)
        assert (x[0].item(), host[0].item()) == (start + 1, start)


def test_arrays_and_cpu_tensors_may_join_in():
    x, out = torch.ones(2, device="npu"), np.zeros(2, np.float32)
    for target in (out, torch.from_numpy(out), out, torch.from_numpy(out)):
        increment(x, target)
        increment(target, x)
    assert x[0].item() == 9


def test_a_launch_cannot_span_two_cards():
    x = torch.ones(2, device="npu")
    increment(x, x)
    with pytest.raises(
        CompileError, match="argument 'y' is on npu:1, but an earlier one is on npu:0"
    ):
        increment(x, x.to("npu:1"))


def test_a_fake_tensor_on_the_device_is_refused():
    increment(x := torch.ones(2, device="npu"), x)
    with pytest.raises(TypeError, match="has no memory of its own"):
        increment(x, torch._subclasses.FakeTensorMode().from_tensor(x))


TABLE = torch.tensor([3.0, 4.0], device="npu")


def test_a_captured_tensor():
    @pl.jit
    def read(y: pl.Tensor[[1], pl.DT_FP32]):
        y[0] = TABLE.tolist()[1]

    for value in (4, 5):
        TABLE[1] = value
        read(y := torch.zeros(1, device="npu"))
        assert y.item() == value


def packed(x):
    """Element (r, c) of each matrix lies at (c // C0) * P * C0 + r * C0 + c % C0."""
    matrices = np.atleast_2d(x)
    *_, rows, columns = matrices.shape
    c0, pitch = 32 // x.itemsize, -(-rows // 16) * 16
    result = np.zeros((x.size // rows // columns, pitch * -(-columns // c0) * c0), x.dtype)
    for (batch, r, c), value in np.ndenumerate(matrices.reshape(-1, rows, columns)):
        result[batch, c // c0 * pitch * c0 + r * c0 + c % c0] = value
    return result.ravel().view(np.uint8)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
@pytest.mark.parametrize("shape", [(32, 64), (17, 35), (2, 3, 5, 40), (40,)])
def test_torch_sees_values_and_a_kernel_bytes(shape, dtype):
    values = np.random.default_rng(0).integers(1, 99, shape).astype(dtype)
    x, expected = torch_npu.npu_format_cast(torch.from_numpy(values).npu(), 29), packed(values)
    assert np.array_equal(x.cpu(), values)
    assert np.array_equal((x[..., 1:] + 1).cpu(), values[..., 1:] + 1)
    copy_bytes(x, seen := np.zeros_like(expected), expected.size)
    assert np.array_equal(seen, expected)

    x[..., -1] = values[..., -1] = 0
    copy_bytes(x, seen, expected.size)
    assert np.array_equal(seen, packed(values))
    copy_bytes(packed(-values), x, expected.size)
    assert np.array_equal(x.cpu(), -values)


def test_what_keeps_the_format():
    plain = torch.arange(17 * 40.0, device="npu").view(17, 40)
    x = torch_npu.npu_format_cast(plain, NZ)
    torch.save(x, file := io.BytesIO())
    kept = [x, x.npu(), x.detach(), x.contiguous(), x.clone(), copy.deepcopy(x)]
    kept += [torch.nn.Parameter(x), torch_npu.npu_format_cast(x, NZ)]
    lost = [plain, x.cpu().npu(), x * 1, torch_npu.npu_format_cast(x, ND), x.t().contiguous().t()]
    lost += [torch.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(x))]
    assert [torch_npu.get_npu_format(t) for t in kept + lost] == [29] * 8 + [2] * 7
    assert all(tensor.equal(plain) for tensor in kept + lost)
    with pytest.raises(NotImplementedError, match=r"knows 2 \(ND\) and 29 \(FRACTAL_NZ\), not 3"):
        torch_npu.npu_format_cast(x, 3)


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_an_nz_tensor_that_grows_becomes_nd():
    first, second = (torch_npu.npu_format_cast(torch.ones(4, 4).npu(), NZ) for _ in range(2))
    first.resize_(5, 4)[4] = 1
    torch.abs(first, out=second)
    assert [(torch_npu.get_npu_format(t), t.sum().item()) for t in (first, second)] == [
        (ND, 20)
    ] * 2


def test_a_part_of_an_nz_tensor():
    values = np.random.default_rng(0).integers(1, 99, (2, 32, 64), np.uint8)
    whole, seen = torch.from_numpy(values).npu(), np.zeros(32 * 64, np.uint8)
    aligned, padded = (torch_npu.npu_format_cast(x, NZ) for x in (whole, whole[:, :20]))
    copy_bytes(aligned[1], seen, seen.size)
    assert np.array_equal(seen, packed(values[1]))
    for part in (aligned[0, 16:], padded[1]):
        with pytest.raises(CompileError, match="'source' is a part of an NZ tensor"):
            copy_bytes(part, seen, 1)


def test_nz_can_be_switched_off(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", False)
    with pytest.raises(NotImplementedError, match="allow_internal_format = True"):
        torch_npu.npu_format_cast(torch.ones(1).npu(), NZ)


def product(layout):
    @pl.jit
    def kernel(
        a: pl.Tensor[[16, 32], pl.DT_FP16],
        w: pl.Tensor[[32, 48], pl.DT_FP16, layout],
        c: pl.Tensor[[16, 48], pl.DT_FP32],
    ):
        spaces = pl.MemorySpace
        a1 = pl.make_tile(pl.TileType([16, 32], pl.DT_FP16, spaces.Mat), addr=0)
        w1 = pl.make_tile(pl.TileType([32, 48], pl.DT_FP16, spaces.Mat), addr=1024)
        a0 = pl.make_tile(pl.TileType([16, 32], pl.DT_FP16, spaces.Left), addr=0)
        w0 = pl.make_tile(pl.TileType([32, 48], pl.DT_FP16, spaces.Right), addr=0)
        acc = pl.make_tile(pl.TileType([16, 48], pl.DT_FP32, spaces.Acc), addr=0)
        with pl.section_cube():
            pl.load(a1, a, [0, 0])
            pl.load(w1, w, [0, 0])
            pl.system.bar_all()
            pl.move(a0, a1)
            pl.move(w0, w1)
            pl.system.bar_all()
            pl.matmul(acc, a0, w0)
            pl.system.bar_all()
            pl.store(c, acc, [0, 0])

    return kernel


@pytest.mark.parametrize("layout", [pl.ND, pl.NZ])
def test_a_weight_matches_only_in_the_layout_that_the_kernel_reads(layout):
    a, w = (torch.randint(-4, 5, shape, device="npu").half() for shape in [(16, 32), (32, 48)])
    kernel, c = product(layout), torch.empty(16, 48, device="npu")
    for format in (ND, NZ):
        kernel(a, weight := torch_npu.npu_format_cast(w, format), c)
        assert c.equal(a.float() @ weight.float()) == ((format == NZ) == (layout is pl.NZ))


def test_only_an_nz_tensor_brings_its_padding():
    x = torch_npu.npu_format_cast(torch.ones(1, 1, dtype=torch.uint8, device="npu"), NZ)
    look_alike, out = torch.ones(512, dtype=torch.uint8).npu()[:1].view(1, 1), np.ones(512, "u1")
    for _ in range(2):
        copy_bytes(x, out, 512)
        assert out.sum() == 1
        with pytest.warns(UserWarning, match="outside|bounds"):
            copy_bytes(look_alike, out, 512)
