"""Core limits of streams and devices, and graphs."""

import gc
import threading
from dataclasses import dataclass

import pytest

import pypto_pro.language as pl
from pypto_mlir.runtime.npu import limits

torch = pytest.importorskip("torch")
torch_npu = pytest.importorskip("torch_npu")


@pytest.fixture(autouse=True)
def stream(monkeypatch):
    """A current stream of the test's own, since a limit changes a stream for good."""
    monkeypatch.setattr(limits, "_device_limits", {})
    with torch.npu.Stream() as own:
        yield own


@pl.jit
def count(out: pl.Tensor[[1], pl.DT_INT64]):
    if pl.get_block_idx() == 0:
        out[0] = pl.get_block_num()


def blocks_of(launch):
    launch(out := torch.zeros(1, dtype=torch.int64, device="npu"))
    return out.item()


def budget_of(stream):
    limit = torch.npu.get_stream_limit(stream)
    return limit["cube_core_num"], limit["vector_core_num"]


def test_a_stream_s_limit(stream):
    other, launch = torch.npu.Stream(), count[stream, 7]
    assert [blocks_of(count), blocks_of(count), blocks_of(launch)] == [1, 1, 7]
    torch.npu.set_stream_limit(stream, 3, 6)
    assert (budget_of(stream), budget_of(other), blocks_of(count)) == ((3, 6), (32, 64), 6)
    for excess in (launch, count[7], count[None, 7]):
        with pytest.raises(RuntimeError, match="Kernel launch failed with error code"):
            blocks_of(excess)
    assert blocks_of(count[other, 7]) == 7
    with torch.npu.stream(other):
        assert [blocks_of(count), blocks_of(count[None, 7])] == [1, 7]
        with pytest.raises(RuntimeError, match="allow this kernel 6"):
            blocks_of(launch)
    torch.npu.set_stream_limit(stream, vector_num=9)
    assert (budget_of(stream), blocks_of(count)) == ((3, 9), 9)
    torch.npu.reset_stream_limit(stream)
    assert (budget_of(stream), blocks_of(count)) == ((32, 64), 64)


def test_a_device_s_limit(stream):
    assert blocks_of(count) == 1
    torch.npu.set_device_limit(stream.device, cube_num=2, vector_num=4)
    assert torch.npu.get_device_limit(stream.device) == {"cube_core_num": 2, "vector_core_num": 4}
    assert (budget_of(stream), blocks_of(count)) == ((2, 4), 4)
    assert budget_of(torch.npu.Stream(stream.device_index + 1)) == (32, 64)
    torch.npu.set_stream_limit(stream, 8, 16)
    assert blocks_of(count) == 16
    torch.npu.reset_stream_limit(stream)
    assert blocks_of(count) == 4


def test_scopes_nest_and_restore(stream):
    from torch.npu.npugraph_ex.scope import limit_core_num
    from torch_npu.npu.npugraph_ex import scope

    assert scope.limit_core_num is limit_core_num is torch.npu.npugraph_ex.scope.limit_core_num
    other = torch.npu.Stream()
    with limit_core_num(4, 8), limit_core_num(1, 2, stream=other):
        with pytest.raises(RuntimeError, match="allow this kernel 3"), limit_core_num(2, 3):
            blocks_of(count[4])
        assert (blocks_of(count), budget_of(other)) == (8, (1, 2))
    torch.npu.set_device_limit(stream.device, 5, 10)
    assert budget_of(stream) == budget_of(other) == (5, 10)


@pytest.mark.parametrize(
    ("counts", "error"), [((33, 2), ValueError), ((1, -2), RuntimeError), ((1.5, 2), TypeError)]
)
def test_a_bad_limit_changes_nothing(stream, counts, error):
    with pytest.raises(error):
        torch.npu.set_stream_limit(stream, *counts)
    with pytest.raises(error):
        torch.npu.set_device_limit(stream.device, *counts)
    with pytest.raises(TypeError, match=r"expected a torch\.npu\.Stream, not int"):
        torch.npu.set_stream_limit(0, 1, 2)
    assert blocks_of(count) == 1


@dataclass
class Step:
    add: int


@pl.jit
def advance(x: pl.Tensor[[1], pl.DT_INT64], times: pl.DT_INT64, step: Step):
    x[0] = x[0] * times + step.add


def test_a_graph_runs_its_launches_in_order_at_each_replay():
    x, step, graph = torch.ones(1, dtype=torch.int64).npu(), Step(3), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        assert torch.npu.is_current_stream_capturing()
        advance[1](x, 2, step)
        step.add = 5
        advance[1](x, step=step, times=10)
    step.add = 1000
    assert (x.item(), torch.npu.is_current_stream_capturing()) == (1, False)
    graph.replay()
    assert x.item() == (1 * 2 + 3) * 10 + 5
    x.zero_()
    twice = torch.npu.NPUGraph()
    with torch.npu.graph(twice):
        graph.replay()
        graph.replay()
    twice.replay()
    assert x.item() == (35 * 2 + 3) * 10 + 5


def test_a_graph_keeps_the_block_counts_of_its_capture(stream):
    out, graph, side = torch.zeros(3, 1).long().npu(), torch.npu.NPUGraph(), torch.npu.Stream()
    count(out[0])  # The capture must leave the fast path.
    out.zero_()
    with torch.npu.graph(graph, stream=side):
        assert torch.npu.current_stream() is side
        count(out[0])
        with torch.npu.npugraph_ex.scope.limit_core_num(3, 6):
            count(out[1])
        count[stream, 9](out[2])
    assert (out.any().item(), torch.npu.current_stream()) == (False, stream)
    torch.npu.set_stream_limit(stream, 1, 1)
    gc.collect()
    graph.replay()
    assert out.flatten().tolist() == [1, 6, 9]


def test_a_capture_checks_arguments_and_belongs_to_its_thread():
    graph, counts = torch.npu.NPUGraph(), []
    thread = threading.Thread(target=lambda: counts.append(blocks_of(count[2])))
    with torch.npu.graph(graph):
        thread.start()
        thread.join()
    with pytest.raises(TypeError, match="dtype mismatch"), torch.npu.graph(torch.npu.NPUGraph()):
        count(torch.zeros(1))
    assert [*counts, blocks_of(count[3])] == [2, 3]


def test_a_replay_refuses_a_tensor_whose_memory_is_gone():
    out, graph = torch.zeros(1, dtype=torch.int64), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        count(out)
    out.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="its memory has been freed"):
        graph.replay()


def test_misuse_of_a_graph():
    graph = torch.npu.NPUGraph()
    with pytest.raises(RuntimeError, match="no finished capture"):
        graph.replay()
    with pytest.raises(RuntimeError, match="not capturing this graph"):
        graph.capture_end()
    with torch.npu.graph(graph), pytest.raises(RuntimeError, match="do not nest"):
        torch.npu.NPUGraph().capture_begin()
    with pytest.raises(RuntimeError, match="has been captured already"):
        graph.capture_begin()
    graph.reset()
    with torch.npu.graph(graph):
        count(out := torch.zeros(1, dtype=torch.int64))
    graph.replay()
    assert out.item() == 1
