"""Lists of torch tensors, on the device and on the CPU."""

import gc
import mmap
import weakref

import pytest

import pypto_pro.language as pl
from pypto_mlir import KernelError
from pypto_mlir.runtime.launch import executable

torch = pytest.importorskip("torch")
pytest.importorskip("torch_npu")
on_each_device = pytest.mark.parametrize("device", ["npu", "cpu"])


@pl.jit
def add_firsts(xs: pl.Ptr[pl.DT_FP32], ys: pl.Ptr[pl.DT_FP32]):
    i = pl.get_block_idx()
    y = pl.make_tensor(pl.dynamic_input_ptr(ys, i), [1])
    y[0] += pl.make_tensor(pl.dynamic_input_ptr(xs, i), [1])[0]


def listing(*tensors):
    descriptor = pl.make_list_tensor_desc([tensor.data_ptr() for tensor in tensors])
    assert (descriptor.dtype, descriptor.device.type) == (torch.int64, "cpu")
    return descriptor.to(tensors[0].device)


@on_each_device
def test_views_and_interior_addresses(device):
    x, y = torch.arange(8.0).to(device), torch.zeros(2, 16, device=device)
    xs = torch.tensor([24, 2 << 32, 0xFFFFFFFF, x[3:].data_ptr(), x.data_ptr() + 28]).to(device)
    add_firsts[2](xs, listing(y[0], y.T[2:, 1]))
    assert y.tolist() == [[3] + [0] * 15, [0, 0, 7] + [0] * 13]


def test_the_device_s_memory_is_known_without_any_python_tensor():
    x = torch.full((4,), 5.0, device="npu")
    xs, holder = listing(x), torch.zeros(4, device="npu", requires_grad=True)
    holder.grad, y = x.detach(), torch.zeros(1, device="npu")
    del x
    add_firsts[1](xs, listing(y))
    assert y.item() == 5


@on_each_device
def test_memory_lives_through_the_launch_and_no_longer(device, monkeypatch):
    x, outputs = torch.ones(1, device=device), [torch.zeros(1 << 24, device=device)]
    xs, ys, storage = listing(x), listing(*outputs), weakref.ref(outputs[0].untyped_storage())
    alive = []

    def drop(*arguments, run=executable.Executable.run):
        outputs.clear()
        alive.append(storage() is not None)
        return run(*arguments)

    monkeypatch.setattr(executable.Executable, "run", drop)
    add_firsts[1](xs, ys)
    with pytest.raises(KernelError, match="in no live buffer"):
        add_firsts[1](xs, ys)
    assert alive == [True, False]


def test_a_storage_that_has_been_resized_is_known_where_it_is_now():
    x, y = torch.ones(1), torch.zeros(1 << 24)
    add_firsts[1](listing(x), ys := listing(y))
    y.untyped_storage().resize_(0)
    with pytest.raises(KernelError, match="in no live buffer"):
        add_firsts[1](listing(x), ys)


def test_a_subclass_is_found_and_none_of_its_code_is_run():
    class Guarded(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_, **__):
            raise AssertionError

    x, y = torch.ones(1), torch.zeros(1)
    # Unlike a view, it leaves no plain tensor on the storage to be found instead.
    xs, x = listing(x), torch.Tensor._make_subclass(Guarded, x)
    add_firsts[1](xs, listing(y))
    assert y.item() == 1


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
def test_a_tensor_on_read_only_pages_may_be_read_but_not_written():
    pages, y = mmap.mmap(-1, 4096, prot=mmap.PROT_READ), torch.ones(1)
    frozen = torch.frombuffer(pages, dtype=torch.float32)
    add_firsts[1](listing(frozen), listing(y))
    with pytest.raises(KernelError, match="tensor 0 of the list is read-only"):
        add_firsts[1](listing(y), listing(frozen))


def test_a_tensor_whose_pages_have_been_unmapped_is_not_live():
    pages, x = mmap.mmap(-1, 1 << 28), torch.ones(1)
    y = torch.frombuffer(pages, dtype=torch.float32)
    add_firsts[1](xs := listing(x), ys := listing(y))
    pages.close()
    with pytest.raises(KernelError, match="in no live buffer"):
        add_firsts[1](xs, ys)


@on_each_device
def test_autograd_learns_of_just_the_tensors_that_are_written(device):
    layer, x = torch.nn.Linear(2, 2).to(device), torch.ones(2, device=device, requires_grad=True)
    gc.collect()
    for _ in range(2):
        loss, untouched = layer(x).sum(), (x._version, layer.bias._version)
        add_firsts[1](listing(x), listing(layer.weight))
        assert (x._version, layer.bias._version) == untouched
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@on_each_device
def test_a_listed_tensor_may_be_swapped_or_made_for_inference(device):
    x, y = torch.ones(1, device=device), torch.zeros(1, device=device)
    with torch.inference_mode():
        z = torch.zeros(1, device=device)
        add_firsts[2](listing(x, x), listing(y, z))
    torch.utils.swap_tensors(x, y)
    assert (x.item(), z.item()) == (1, 1)


def test_a_replayed_graph_checks_its_addresses_again():
    x, y = torch.ones(1, device="npu"), torch.zeros(1 << 24, device="npu")
    xs, ys, graph = listing(x), listing(y), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        add_firsts[1](xs, ys)
    graph.replay()
    assert y[0].item() == 1
    del y
    with pytest.raises(KernelError, match="in no live buffer"):
        graph.replay()
