"""Arrays that a kernel would misread are refused by name, and autograd learns of what it writes."""

import ctypes
import warnings
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from support.data import unpack
from support.kernels import kernel, line_of, load


@pytest.fixture
def torch():
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of prototypes.
        yield pytest.importorskip("torch")


def idle(annotation):
    return kernel(f"x: {annotation}", "pass")


def assert_refused(launch, bad, message):
    for _ in range(2):
        with pytest.raises(CompileError, match=f"argument 'x' .*{message}") as caught:
            launch(bad)
        assert line_of(caught.value).startswith("def ")


class Exported:
    """Passes an array through DLPack, with fields of its capsule overwritten at their offsets."""

    MAJOR, FLAGS, DATA, CODE, BITS = 0, 24, 32, 52, 53

    def __init__(self, owner, patches=None):
        self.owner, self.patches = owner, patches or {}

    def __dlpack__(self, **options):
        capsule = self.owner.__dlpack__(**options)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        for offset, data in self.patches.items():
            ctypes.memmove(pointer_of(capsule, b"dltensor_versioned") + offset, data, len(data))
        return capsule


@pytest.mark.parametrize("annotation", ["T[[8], pl.DT_INT4]", "T[[pl.STATIC], F4]", "P[U8]"])
def test_elements_under_a_byte(annotation):
    (launch := idle(annotation))(np.zeros(4, np.uint8))
    for name in ("int2", "uint2", "int4", "uint4", "float4_e2m1fn", "float6_e2m3fn"):
        for size in (4, 8):
            assert_refused(launch, np.zeros(size, getattr(ml_dtypes, name)), f"{name}.* pack")
    nibbles = Exported(np.zeros(4, np.uint8), {Exported.BITS: b"\4"})
    assert_refused(launch, nibbles, "uint4.* pack")


def test_the_advice_on_packing_is_right():
    x = np.arange(-8, 8).astype(ml_dtypes.int4)
    with pytest.raises(CompileError) as caught:
        idle("P[U8]")(x)
    exec(caught.value.message.rpartition("half: ")[2], names := {"x": x, "np": np})
    assert unpack(names["packed"]).tolist() == [value % 16 for value in range(-8, 8)]


FORMATS = {"FP8E4M3FN": "float8_e4m3fn", "FP8E5M2": "float8_e5m2", "FP8E8M0": "float8_e8m0fnu"}


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("through", ["numpy", "torch", "dlpack"])
def test_8_bit_float_formats(dtype, through):
    def zeros(name):
        if through == "numpy":
            return np.zeros(4, getattr(ml_dtypes, name, name))
        torch = pytest.importorskip("torch")
        tensor = torch.zeros(4, dtype=torch.uint8).view(getattr(torch, name))
        return tensor if through == "torch" else Exported(tensor)

    launch = idle(f"T[[4], pl.DT_{dtype}]")
    for name in ("uint8", "int8", FORMATS[dtype]):
        launch(zeros(name))
    for name in {*FORMATS.values(), "float8_e4m3fnuz"} - {FORMATS[dtype]}:
        assert_refused(launch, zeros(name), f"it is {name}, but .* takes {FORMATS[dtype]}")


def test_dlpack_versions_flags_and_pointers():
    copy = kernel("x: T[[1], I32], y: T[[1], I32]", "x[0] = y[0]")
    x, y = np.zeros(1, np.int32), np.ones(1, np.int32)
    for patches, message in [
        ({Exported.MAJOR: b"\2"}, "DLPack version 2"),
        ({Exported.FLAGS: b"\2"}, "copied"),
        ({Exported.DATA: bytes(8)}, "no memory"),
        ({Exported.DATA: (16).to_bytes(8, "little")}, "no memory"),  # A view of freed storage.
        ({Exported.CODE: b"\3"}, "dtype mismatch"),
    ]:
        assert_refused(lambda bad: copy(bad, y), Exported(x, patches), message)
    assert x[0] == 0
    copy(Exported(x), Exported(y, {Exported.FLAGS: b"\2"}))  # A copy of an input does no harm.
    assert x[0] == 1


def test_masked_elements():
    (launch := idle("T[[2], F32]"))(np.ma.array(np.ones(2, np.float32)))
    assert_refused(launch, np.ma.array(np.ones(2, np.float32), mask=[0, 1]), "masked")


def shrunk(tensor, size):
    tensor.untyped_storage().resize_(size)
    return tensor


def fake(torch):
    with torch._subclasses.FakeTensorMode():
        return torch.ones(4)


def wrapper(torch):
    class Wrapper(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    return torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), storage_offset=1)


BAD_TENSORS = {
    "freed": (lambda torch: shrunk(torch.ones(4), 0), "freed"),
    "freed view": (lambda torch: shrunk(torch.ones(8)[4:], 0), "freed"),
    "shrunk under a view": (lambda torch: shrunk(torch.ones(8)[4:], 28), "32 bytes .* has 28"),
    "fake": (fake, "no memory"),
    "wrapper": (wrapper, "no memory"),
    "zero": (lambda torch: torch._efficientzerotensor(4), "no memory"),
    "zero view": (lambda torch: torch._efficientzerotensor(8)[4:], "no memory"),
    "uninitialised": (lambda torch: torch.nn.UninitializedParameter(), "no memory"),
    "nested": (lambda torch: torch.nested.nested_tensor([torch.ones(2)] * 2), "nested"),
    "sparse": (lambda torch: torch.ones(4).to_sparse(), "dense CPU"),
    "meta": (lambda torch: torch.ones(4, device="meta"), "dense CPU"),
    "negative": (lambda torch: torch.ones(4)._neg_view(), "negative bit"),
    "strided": (lambda torch: torch.ones(8)[::2], "not contiguous"),
}
WRITERS = {
    "fixed": kernel("x: T[[4], F32]", "x[3] = 2.0"),
    "static": kernel("x: T[[pl.STATIC], F32]", "x[3] = 2.0"),
    "pointer": kernel("x: P[F32]", "pl.make_tensor(x, [4])[3] = 2.0"),
}
EACH_WRITER = pytest.mark.parametrize("launch", WRITERS.values(), ids=WRITERS)


@EACH_WRITER
@pytest.mark.parametrize(("make", "message"), BAD_TENSORS.values(), ids=BAD_TENSORS)
def test_a_bad_tensor_after_a_good_one(torch, launch, make, message):
    for _ in range(2):
        launch(good := torch.ones(4))
        assert good.tolist() == [1, 1, 1, 2]
        assert_refused(launch, make(torch), message)


@EACH_WRITER
@pytest.mark.parametrize("transform", ["functionalize", "vmap", "grad"])
def test_tensors_under_a_transform(torch, launch, transform):
    def function(x):
        launch(good)
        assert_refused(launch, x, "no memory")
        return x.sum()

    good = torch.ones(4)
    getattr(torch.func, transform)(function)(torch.ones((2, 4) if transform == "vmap" else 4))


@EACH_WRITER
@pytest.mark.parametrize("size", [0, 31])
def test_storage_that_shrinks_between_launches(torch, launch, size):
    x = torch.ones(8)[4:]
    launch(x), launch(x)
    assert_refused(launch, shrunk(x, size), "freed or shrunk")
    launch(shrunk(x, 32))
    assert x[3] == 2


def test_the_conjugate_bit(torch):
    launch, x = WRITERS["pointer"], torch.ones(2, dtype=torch.complex64)
    launch(x), launch(x)
    assert_refused(launch, x.conj(), "conjugate bit")


@pytest.mark.parametrize(
    "body",
    [
        "y[0, 0] = x[0, 0]",
        "pl.make_tensor(y, [8])[0] = x[0, 0]",
        "z = y if x[0, 0] > 0 else y\nz[0, 0] = 1.0",
        "t = tile([1, 8], F32)\npl.load(t, x, [0, 0])\n"
        "pl.store(y, t, [0, 0], atomic=pl.AtomicType.AtomicAdd)",
        "y[0, 0] = 1.0\npl.trap()",
    ],
)
def test_only_written_tensors_get_a_new_version(torch, body):
    launch = kernel("x: T[[1, 8], F32], y: T[[1, 8], F32]", body)
    x, base = torch.ones(1, 8), torch.zeros(2, 8)
    for count, row in enumerate([0, 0, 1], 1):
        with suppress(KernelError):
            launch(x, base[row : row + 1])
        assert (x._version, base._version) == (0, count)


def test_autograd_notices_a_write(torch):
    compiled = pypto_mlir.compile(pypto_mlir.translate(WRITERS["fixed"]))
    for launch in (WRITERS["pointer"], compiled, lambda x: WRITERS["fixed"](x=x)):
        loss = (weights := torch.nn.Parameter(torch.ones(4))).square().sum()
        launch(weights)
        assert weights[3] == 2
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_inference_tensors_subclasses_and_empty_tensors(torch):
    with torch.inference_mode():
        inferred = torch.ones(4)
    for x in (inferred, torch.ones(4).as_subclass(type("Marked", (torch.Tensor,), {}))):
        WRITERS["fixed"](x), WRITERS["fixed"](x)
        assert x[3] == 2
    idle("P[F32]")(torch.ones(0))


def test_a_refused_launch_leaves_versions_alone(torch):
    names = load("@pl.jit\ndef main(x: T, n: pl.DT_INT32): x[0] = n", T=pl.Tensor[[1], pl.DT_FP32])
    with pytest.raises(CompileError):
        names.main(x := torch.ones(1), "text")
    assert x._version == 0
