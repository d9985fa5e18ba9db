"""Tensors on the device, with torch's own operators. The CPU is the reference."""

import copy
import gc
import io
import pickle
import re
import threading
import weakref
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest

import pypto_pro  # noqa: F401
from pypto_mlir.runtime.npu import device_guard

torch = pytest.importorskip("torch")
F, nn = torch.nn.functional, torch.nn
NPU = torch.device("npu:0")


@pytest.mark.parametrize("device", ["npu", "npu:0", "npu:3", torch.device("npu:1"), 0])
def test_every_way_onto_the_device(device):
    host = torch.ones(2)
    index = torch.device(device).index or 0
    with torch.device(device):
        made = [torch.ones(2), nn.LayerNorm(2).weight]
    made += [
        torch.ones(2, device=device),
        torch.tensor([1.0, 1.0], device=device),
        torch.as_tensor(np.ones(2, np.float32), device=device),
        torch.ones_like(host, device=device),
        torch.randint(1, 2, (2,), device=device, generator=torch.Generator(device)),
        torch.arange(1, 3, device=device).clamp(max=1),
        host.new_ones(2, device=device),
        host.to(device, torch.int8),
        host.to(device, non_blocking=True),
        host.npu(device),
        nn.LayerNorm(2).npu(device).weight,
        nn.LayerNorm(2).to(device).weight,
    ]
    for tensor in (*made, made[0] * 1, made[0][:], made[0].new_ones(2), host.to(made[0])):
        assert (tensor.device, tensor.is_npu, tensor.is_cpu) == (torch.device("npu", index), 1, 0)
        assert type(tensor) in (torch.Tensor, nn.Parameter)
        assert tensor.tolist() == [1, 1]
    assert not host.is_npu


def test_a_device_without_an_index_is_the_current_one():
    leaf = torch.ones(2, requires_grad=True)
    with torch.npu.device(3):
        x = torch.zeros(2, device="npu")
        same = [leaf.to("npu"), leaf.npu(), torch.tensor([1], device="npu"), leaf.to(device="npu")]
        assert {tensor.device.index for tensor in (x, *same)} == {3}
        assert x.to("npu") is x
        assert leaf.to("npu:0").device == NPU
        assert leaf.to("cpu") is leaf
        (same[0] * 5 + x).sum().backward()
    assert leaf.grad.tolist() == [5, 5]
    assert leaf.to("npu").device == NPU


def test_a_transfer_copies_unless_the_tensor_is_there():
    host = torch.zeros(2)
    assert host.to(host.device) is host.cpu() is host
    x = host.npu()
    assert x.to(x.device) is x.npu() is x.to("npu") is x
    back = [x.cpu(), x.to("cpu", non_blocking=True), x.to("npu:1")]
    x.to(x.device).add_(1)
    assert [tensor[0].item() for tensor in (x, host, *back)] == [1, 0, 0, 0, 0]
    with pytest.raises(TypeError, match=r"Tensor\.cpu\(\)"):
        x.numpy()


def test_views_share_memory():
    x = torch.zeros(2, 3, device="npu")
    x.t()[1] = 7
    x.view(-1)[-1] += 2
    x.view(torch.int32).unfold(1, 1, 2)[0, 0] = 0x3F800000
    assert x.tolist() == [[1, 7, 0], [0, 7, 2]]
    assert x[1].data_ptr() == x.data_ptr() + 12
    with pytest.raises(RuntimeError, match="single memory location"):
        x.view(-1)[1:].copy_(x.view(-1)[:-1])


EMPTY = {
    "empty": lambda x: torch.empty(2, 3, dtype=x.dtype, device="npu"),
    "empty_like": torch.empty_like,
    "new_empty": lambda x: x.new_empty(5),
    "empty_strided": lambda x: torch.empty_strided((2, 2), (4, 1), dtype=x.dtype, device="npu"),
    "new_empty_strided": lambda x: x.new_empty_strided((2,), (3,)),
    "empty_permuted": lambda x: torch.empty_permuted((2, 3), (1, 0), dtype=x.dtype, device="npu"),
    "resize_": lambda x: x.resize_(9)[4:],
}


@pytest.mark.parametrize("make", EMPTY.values(), ids=EMPTY)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float8_e4m3fn", "int64"])
def test_fresh_memory_is_all_ones(make, dtype):
    fresh = make(torch.zeros(4, dtype=getattr(torch, dtype), device="npu")).cpu().contiguous()
    assert set(fresh.view(torch.uint8).flatten().tolist()) == {0xFF}
    assert fresh.float().isnan().all() == ("float" in dtype)


def test_growing_keeps_the_values_and_frees_no_view():
    x = torch.arange(4.0, device="npu")
    view = x[2:]
    assert x.resize_(1000)[:4].tolist() == [0, 1, 2, 3]
    with pytest.warns(UserWarning, match="was resized"):
        assert torch.add(torch.ones(9000, device="npu"), 1, out=x) is x
    assert (x.sum().item(), view.tolist()) == (18000, [2, 3])
    assert x.set_().shape == (0,)
    with pytest.raises(NotImplementedError, match="Resizing the storage of an npu tensor"):
        view.untyped_storage().resize_(0)


def test_memory_is_freed_without_the_collector():
    gc.disable()
    try:
        x = torch.ones(4, device="npu").add_(1) * 2
        storage, view = weakref.ref(x.untyped_storage()), x[1:]
        del x
        assert view.tolist() == [4, 4, 4]
        del view
        assert storage() is None
    finally:
        gc.enable()


MIXED = [
    "x + host", "host + x", "x.add_(host)", "host.add_(x)", "x @ host", "x + x.to('npu:1')",
    "torch.cat([x, host])", "torch.equal(x, host)", "torch.allclose(x, host)",
    "torch.equal(x[0], host[0])", "torch.where(host > 0, x, x)", "torch.add(x, x, out=host)",
    "host[0].add_(x[0])", "host[x.long()]", "x.index_select(0, host.long())",
    "F.embedding(host.long(), x[:, None])", "F.linear(x, host[None])",
    "F.conv1d(x[None], host[None, None])", "torch.stack([x[0], host[0]])",
    "F.scaled_dot_product_attention(x[None], host[None], x[None])",
    "x.index_select(0, host.long()[0])", "torch.addmm(host[0], x[None], x[:, None])",
]  # fmt: skip


@pytest.mark.parametrize("text", MIXED)
def test_mixing_devices_is_an_error(text):
    host, x = torch.ones(2), torch.ones(2, device="npu")
    with pytest.raises(RuntimeError, match=r"same device"):
        eval(text)


@pytest.mark.parametrize(
    "text",
    [
        "x * host[1]", "host[1] - x", "x[host.long() - 1]", "x[host > 1]", "x[[1, 0]]",
        "x.clone().copy_(host)", "x.clone().fill_(host[0])", "torch.where(x > 5, x, host[0])",
        "x.clone().index_put_([host.long()[:1]], host[1])", "x.int() & 6", "7 % x",
        "x.half() * 1e-6 * 70000.0", "x.to(torch.uint8) ^ 255", "(x * 1j).conj() @ (x + 1j)",
    ],
)  # fmt: skip
def test_what_the_card_lets_stay_on_the_host(text):
    host = torch.tensor([1.0, 2.0])
    x = torch.tensor([5.0, 6.0])
    expected, x = eval(text), x.npu()
    torch.testing.assert_close(eval(text), expected.npu(), rtol=0, atol=0)


def test_assert_close_checks_devices_and_values():
    x = torch.ones(2, device="npu")
    with pytest.raises(AssertionError, match="'device' do not match"):
        torch.testing.assert_close(x, x.cpu())
    with pytest.raises(AssertionError, match="Mismatched elements: 2 / 2"):
        torch.testing.assert_close(x, x + 1)
    assert repr(x) == "tensor([1., 1.], device='npu:0')"


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Embedding(9, 8), nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4))
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
        self.lstm = nn.LSTM(8, 3, batch_first=True)

    def forward(self, tokens):
        hidden = torch.utils.checkpoint.checkpoint(
            self.layer, self.front(tokens), use_reentrant=False
        )
        return self.lstm(hidden)[0].square().mean()


@pytest.mark.parametrize("device", ["npu:0", "npu:2"])
def test_training(device):
    import torch.utils.checkpoint

    torch.manual_seed(0)
    tokens, models = torch.randint(9, (5, 4)), [Model().double()]
    models.append(copy.deepcopy(models[0]).to(device))
    for model, place in zip(models, ("cpu", device), strict=True):
        optimizer = torch.optim.AdamW(model.parameters(), eps=1e-3)
        for _ in range(2):
            optimizer.zero_grad()
            model(tokens.to(place)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            optimizer.step()
    torch.testing.assert_close(*(model.cpu().eval().state_dict() for model in models))


def test_backward_on_another_thread():
    x = torch.ones(2, device="npu:1", requires_grad=True)
    thread = threading.Thread(target=(x * x).sum().backward)
    thread.start()
    thread.join()
    assert x.grad.tolist() == [2, 2]


def test_autograd_sees_an_update_in_place():
    result = torch.ones(2, device="npu", requires_grad=True).exp()
    result.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("kind", ["gradient", "accumulation", "unpacking"])
def test_a_failing_hook_raises(kind):
    x = torch.ones(2, device="npu", requires_grad=True)

    def fail(tensor):
        raise KeyError(kind)

    with torch.autograd.graph.saved_tensors_hooks(
        torch.Tensor.detach, fail if kind == "unpacking" else torch.Tensor.detach
    ):
        loss = (x * x).sum()
    (x.register_hook if kind == "gradient" else x.register_post_accumulate_grad_hook)(fail)
    with pytest.raises(KeyError, match=kind):
        loss.backward()


def test_the_cpu_s_autocast_does_not_reach_the_device():
    x = torch.ones(1, 2, 2, device="npu")
    with torch.autocast("cpu"):
        assert {(x @ x).dtype, F.scaled_dot_product_attention(x, x, x).dtype} == {torch.float32}


def test_an_encoder_with_padding():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 1).eval().requires_grad_(False), torch.rand(1, 3, 8)
    padding = torch.tensor([[False, False, True]])
    expected = model(x, src_key_padding_mask=padding)
    actual = model.npu()(x.npu(), src_key_padding_mask=padding.npu())
    torch.testing.assert_close(actual.cpu()[:, :2], expected[:, :2])


def test_inference_mode():
    outside = torch.zeros(2, device="npu")
    with torch.inference_mode():
        inside = outside.add_(1) + torch.ones(2, device="npu")
    assert (inside.is_inference(), outside.is_inference(), inside.tolist()) == (True, False, [2, 2])


def saved(value):
    torch.save(value, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def test_saving_and_copying():
    x = torch.arange(4, device="npu:2")
    pair = (x, x[2:])
    for (whole, part), device in [
        (torch.load(saved(pair)), "npu:2"),
        (copy.deepcopy(pair), "npu:2"),
        (torch.load(saved(pair), map_location="cpu"), "cpu"),
        (torch.load(saved(pair), map_location={"npu:2": "npu:1"}), "npu:1"),
        (torch.load(saved(torch.load(saved(pair), "cpu")), map_location="npu"), "npu:0"),
        (torch.load(saved(pair), map_location=NPU), "npu:0"),
        (torch.load(saved(pair), map_location=lambda storage, _: storage.npu(1)), "npu:1"),
    ]:
        part += 10
        assert (str(whole.device), whole.tolist()) == (device, [0, 1, 12, 13])
    assert pickle.loads(pickle.dumps(x)).equal(torch.arange(4, device="npu:2"))


def test_a_loaded_tensor_does_not_share_a_mapped_file(tmp_path):
    torch.save(torch.zeros(4096), path := tmp_path / "x.pt")
    x = torch.load(path, mmap=True, map_location="npu")
    torch.save(torch.ones(4096), path)
    assert x.sum() == 0


def test_attention_draws_from_the_device_s_generator():
    x, state, results = torch.rand(1, 8, 8).npu(), torch.get_rng_state(), []
    for _ in range(2):
        torch.npu.manual_seed(1)
        results += [F.scaled_dot_product_attention(x, x, x, dropout_p=0.5) for _ in range(2)]
    assert [result.equal(results[0]) for result in results] == [True, False, True, False]
    assert torch.get_rng_state().equal(state)


def test_the_device_has_its_own_random_numbers():
    torch.manual_seed(5)
    host, first = torch.rand(4), torch.rand(4, device="npu")
    assert not host.equal(first.cpu())
    state = torch.get_rng_state()
    for seed in (torch.npu.manual_seed, torch.npu.manual_seed_all):
        seed(5)
        with torch.random.fork_rng(device_type="npu"):
            kept = F.dropout(torch.ones(4000, device="npu"), 0.75)
        assert torch.rand(4, device="npu").equal(first)
    assert torch.get_rng_state().equal(state)
    assert (kept.unique().tolist(), round(kept.mean().item())) == ([0, 4], 1)
    generator = torch.Generator(device="npu").manual_seed(5)
    assert (generator.device, generator.initial_seed(), torch.npu.initial_seed()) == (NPU, 5, 5)
    for same in (pickle.loads(pickle.dumps(generator)), generator.clone_state(), generator):
        assert torch.rand(4, device="npu", generator=same).equal(first)
    with pytest.raises(RuntimeError, match="Expected a 'npu' device type for generator"):
        torch.rand(4, device="npu", generator=torch.Generator())


@pytest.mark.parametrize("key", ["NPU", "PrivateUse1", "npu", "custom_op"])
def test_an_operator_registered_for_the_device(key):
    name = f"for_{key}::scale"
    library = torch.library.Library(f"for_{key}", "FRAGMENT")
    if key == "custom_op":
        schema = "(Tensor x) -> Tensor"
        defined = torch.library.custom_op(name, mutates_args=(), device_types="npu", schema=schema)
        defined(lambda x: x * 3).register_kernel("cpu", lambda x: x * 2)
    else:
        library.define("scale(Tensor x) -> Tensor")
        library.impl("scale", lambda x: x * 2, "CPU")
        torch.library.impl(name, key, lambda x: x * 3, lib=library)
    scale, x = getattr(torch.ops, f"for_{key}").scale, torch.ones(1)
    assert (scale(x).item(), scale(x.npu()).item()) == (2, 3)


def test_an_operator_for_the_cpu_alone_is_not_chosen():
    library = torch.library.Library("for_cpu", "FRAGMENT")
    library.define("scale(Tensor x) -> Tensor")
    library.impl("scale", lambda x: x * 2, "CPU")
    with pytest.raises(NotImplementedError, match="for_cpu::scale"):
        torch.ops.for_cpu.scale(torch.ones(1, device="npu"))


@pytest.mark.filterwarnings("error:Dynamo")
def test_compiling_a_function_of_device_tensors():
    def function(x):
        doubled = x * 2
        print(end="")  # A graph break, after which Dynamo sees the device's own Python.
        return doubled + x.nonzero().sum()

    assert torch.compile(function, backend="aot_eager")(torch.ones(2).npu()).tolist() == [3, 3]


def test_refusals():
    x = torch.ones(2, 2, device="npu")
    with pytest.raises(NotImplementedError, match="sparse or quantized tensor"):
        x.to_sparse()
    with pytest.raises(NotImplementedError, match=r"autocast\('npu'\)"), torch.autocast("npu"):
        x @ x
    with pytest.raises(RuntimeError, match="cannot pin"):
        x.pin_memory()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_tensor_cannot_go_to_another_process():
    x = torch.ones(2, device="npu")
    with pytest.raises(NotImplementedError, match="Sending an npu tensor to another process"):
        ForkingPickler.dumps(x)
    with pytest.raises(NotImplementedError, match="Sending an npu tensor to another process"):
        list(torch.utils.data.DataLoader([x], num_workers=1, timeout=60))


def test_torch_s_operator_database(python):
    output = python({}, str(Path(__file__).with_name("operator_sweep.py")))
    assert int(output.split()[0]) > 2000


def test_the_guard_s_table_has_the_layout_that_we_patch():
    header = Path(torch.__file__).parent / "include/c10/core/impl/DeviceGuardImplInterface.h"
    if not header.exists():
        pytest.skip("this torch has no headers")
    methods = re.findall(r"^  virtual [\w:*]+\s+(\w+)\(", header.read_text(), re.MULTILINE)
    slots = (device_guard._GET_STREAM, device_guard._EXCHANGE_STREAM)
    assert [methods[slot] for slot in slots] == ["getStream", "exchangeStream"]
