"""The functions of `torch.npu` and `torch_npu`."""

import csv
import json
import math
import warnings

import pytest

import pypto_pro.language as pl

torch = pytest.importorskip("torch")
torch_npu = pytest.importorskip("torch_npu")
profiler = torch_npu.profiler


@pl.jit
def first(x: pl.Tensor[[1], pl.DT_INT32]):
    x[0] = 1


@pl.jit
def second(x: pl.Tensor[[1], pl.DT_INT32]):
    pass


def test_the_device(monkeypatch):
    assert torch_npu.npu is torch.npu
    assert torch_npu.__version__[0].isdigit()
    assert (torch.npu.is_available(), torch.npu.get_soc_version()) == (True, 260)
    properties = torch.npu.get_device_properties("npu:0")
    assert "Ascend950" in properties.name == torch.npu.get_device_name(0)
    assert (properties.cube_core_num, properties.vector_core_num) == (32, 64)
    assert properties.total_memory > 1 << 28
    limits = [torch.npu.get_device_limit(0), torch.npu.get_stream_limit(torch.npu.Stream())]
    assert limits == [{"cube_core_num": 32, "vector_core_num": 64}] * 2
    torch.npu.set_compile_mode(jit_compile=False)
    torch.npu.synchronize("npu:0")
    torch.npu.empty_cache()
    for device, index in [(2, 2), ("npu:1", 1), ("npu", 1), (torch.device("npu:0"), 0)]:
        torch.npu.set_device(device)
        assert torch.npu.current_device() == index
    with pytest.raises(ValueError, match="Expected an npu device, but got: cpu"):
        torch.npu.set_device("cpu")
    for chosen, count in [("", 1), ("5", 6)]:
        monkeypatch.setenv("TILE_FWK_DEVICE_ID", chosen)
        assert torch.npu.device_count() == count


def test_streams():
    default, stream, x = torch.npu.current_stream(), torch.npu.Stream(), torch.zeros(1).int().npu()
    assert (type(stream.npu_stream), stream.device) == (int, x.device)
    assert stream.npu_stream != default.npu_stream
    stream.wait_stream(default)
    with torch.npu.stream(stream), torch.npu.stream(None):
        assert torch.npu.current_stream() is stream
        first[stream, 1](x)
    default.wait_event(stream.record_event())
    stream.synchronize()
    assert torch.npu.current_stream() is torch.npu.default_stream() is default
    assert (stream.query(), x.item()) == (True, 1)


def test_events(monkeypatch):
    monkeypatch.setattr(torch.npu.Event, "_has_warned", False)
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    with pytest.raises(RuntimeError, match="both events recorded"):
        start.elapsed_time(end)
    with monkeypatch.context() as patch:
        patch.setattr("time.perf_counter", iter([2.0, 2.25]).__next__)
        start.record()
        end.record(torch.npu.current_stream())
    end.wait()
    end.synchronize()
    assert end.query()
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [start.elapsed_time(end), end.elapsed_time(start)] == [250, -250]
    assert [(w.filename, "nothing about the card" in str(w.message)) for w in caught] == [
        (__file__, True)
    ]
    with pytest.raises(RuntimeError, match="enable_timing=True"):
        start.elapsed_time(torch.npu.Event())


def test_quantisation_scales():
    scale = torch.tensor([[1.0, -2.0, 1.0009999]], device="npu")
    words = torch_npu.npu_trans_quant_param(scale)
    assert (words.dtype, words.device) == (torch.int64, scale.device)
    assert words.tolist() == [[0x4000_3F80_0000, 0x4000_C000_0000, 0x4000_3F80_2000]]
    with pytest.raises(NotImplementedError, match="no offset or round_mode"):
        torch_npu.npu_trans_quant_param(scale, scale)
    with pytest.raises(TypeError, match="needs a float32 scale"):
        torch_npu.npu_trans_quant_param(scale.half())


def test_dtype_casts():
    values = [0, 1, -1, 1.0625, 2, 0.5, 16, 32768, 40960, 2**-22, 2**-23, -(2**-24), math.nan]
    codes = torch_npu.npu_dtype_cast(torch.tensor([values]).npu(), torch_npu.hifloat8)
    assert (codes.dtype, codes.is_npu) == (torch.uint8, True)
    assert codes.tolist() == [[0, 8, 0x88, 9, 0x10, 0x18, 0x40, 0x6E, 0x6F, 1, 1, 0, 0x80]]
    assert torch_npu.npu_dtype_cast(torch.tensor(1.0).bfloat16(), torch_npu.hifloat8).item() == 8
    assert torch_npu.npu_dtype_cast(codes, torch.float16).dtype is torch.float16


@pytest.mark.parametrize(
    ("name", "dtype", "columns"),
    [
        ("float8_e4m3fn", pl.DT_FP8E4M3FN, 32),
        ("float8_e5m2", pl.DT_FP8E5M2, 32),
        ("float8_e8m0fnu", pl.DT_FP8E8M0, 32),
        ("float4_e2m1fn_x2", pl.DT_FP4E2M1, 64),
    ],
)
def test_narrow_floats(name, dtype, columns):
    @pl.jit
    def copy(x: pl.Tensor[[1, columns], dtype], y: pl.Tensor[[1, columns], dtype]):
        tile = pl.make_tile(pl.TileType([1, columns], dtype), addr=0)
        pl.load(tile, x, [0, 0])
        pl.system.bar_all()
        pl.store(y, tile, [0, 0])

    x = torch.arange(32, dtype=torch.uint8).view(1, 32).view(getattr(torch, name)).npu()
    copy(x, y := torch.empty_like(x))
    assert y.cpu().view(torch.uint8).tolist() == [list(range(32))]


def tables(folder):
    texts = [path.read_text().splitlines() for path in folder.rglob("kernel_details.csv")]
    return sorted([list(row.values()) for row in csv.DictReader(text)] for text in texts)


@pytest.mark.parametrize("schedule", [profiler.schedule, torch.profiler.schedule])
def test_the_usual_profiling_script(tmp_path, schedule):
    x = torch.zeros(1, dtype=torch.int32, device="npu")
    config = profiler._ExperimentalConfig(
        export_type=[profiler.ExportType.Text, profiler.ExportType.Db],
        profiler_level=profiler.ProfilerLevel.Level1,
        aic_metrics=profiler.AiCMetrics.PipeUtilization,
    )
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        profiler.profile(
            activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
            schedule=schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1),
            on_trace_ready=profiler.tensorboard_trace_handler(tmp_path / "a b", analyse_flag=True),
            experimental_config=config,
            record_shapes=True,
        ) as session,
    ):
        for step in range(14):
            second[None, step + 1](x)
            session.step()
    assert [(w.filename, "gives estimates" in str(w.message)) for w in caught] == [(__file__, True)]
    time, note = "1.700", "estimated by pypto-mlir, not measured on a device"
    rows = [["second", "second", time, blocks, note] for blocks in "4589"]
    assert tables(tmp_path) == [rows[:2], rows[2:]]
    for trace in tmp_path.rglob("trace_view.json"):
        launches = [e for e in json.loads(trace.read_text()) if e["name"] == "second"]
        assert [launch["dur"] for launch in launches] == [pytest.approx(float(time), abs=1e-3)] * 2
    assert len(list(tmp_path.rglob("*.json"))) == 2


@pytest.mark.filterwarnings("ignore:torch_npu.profiler gives estimates")
def test_a_launch_that_has_no_estimate_keeps_its_row(tmp_path, monkeypatch):
    @pl.jit(mode="simt", max_threads=1)
    def threads(x: pl.Tensor[[1], pl.DT_INT32]):
        x[0] = 1

    monkeypatch.setattr("pypto_mlir.runtime.profiling.events.MAX_EVENTS", 10)
    x = torch.zeros(1, dtype=torch.int32)
    with profiler.profile(on_trace_ready=profiler.tensorboard_trace_handler(tmp_path)):
        threads[1, 1](x)
        second[None, 8](x)
        second[None, 1](x)
    ((untimed, too_large, last),) = tables(tmp_path)
    assert [row[2] for row in (untimed, too_large, last)] == ["nan", "nan", "1.700"]
    assert "does not time the SIMT function" in untimed[4]
    assert "has over 10 ops" in too_large[4]


@pytest.mark.filterwarnings("ignore:torch_npu.profiler gives estimates")
def test_a_profile_without_a_schedule(tmp_path):
    x = torch.zeros(1, dtype=torch.int32)
    session = profiler.profile(on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path)))
    session.start()
    for kernel in (first, first, second):
        kernel(x)
    session.stop()
    session.step()
    first(x)
    session.stop()
    assert [[row[0] for row in table] for table in tables(tmp_path)] == [["first"] * 2 + ["second"]]
    with pytest.raises(ValueError, match="needs an active step"):
        profiler.schedule(wait=1, warmup=1, active=0)


@pytest.mark.parametrize(
    ("enum", "members"),
    [
        ("ProfilerActivity", {"CPU", "NPU"}),
        ("ProfilerLevel", {"Level0", "Level1", "Level2"}),
        ("AiCMetrics", {"PipeUtilization"}),
        ("ExportType", {"Text", "Db"}),
    ],
)
def test_the_profiler_s_choices(enum, members):
    assert members <= {member.name for member in getattr(profiler, enum)}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("torch_npu.npu_rms_norm(1)", "torch_npu.npu_rms_norm"),
        ("from torch_npu import npu_swiglu", "torch_npu.npu_swiglu"),
        ("import torch_npu.contrib", "torch_npu.contrib"),
        ("import torch_npu.npu.amp", "torch.npu.amp"),
        ("from torch.npu import amp", "torch.npu.amp"),
        ("from torch_npu.profiler import dynamic_profile", "torch_npu.profiler.dynamic_profile"),
        ("torch.ops.npu.npu_rms_norm", "torch.ops.npu.npu_rms_norm"),
        ("torch.npu.NPUGraph().debug_dump", "NPUGraph.debug_dump"),
        ("torch.npu.npugraph_ex.compile_fx", "torch.npu.npugraph_ex.compile_fx"),
        ("torch.npu.Stream().is_capturing", "Stream.is_capturing"),
        ("torch.npu.Event().ipc_handle", "Event.ipc_handle"),
        ("torch.npu.get_device_properties(0).L2_cache_size", "DeviceProperties.L2_cache_size"),
        ("profiler.profile().key_averages()", "profile.key_averages"),
        ("torch_npu.Format.NC1HWC0", "Format.NC1HWC0"),
        ("profiler.AiCMetrics.Unheard", "AiCMetrics.Unheard"),
        ("import pypto; pypto.frontend", "pypto.frontend"),
    ],
)
def test_the_rest_is_refused_by_name(text, name):
    with pytest.raises((NotImplementedError, ImportError), match=f"^{name} is not supported by"):
        exec(text)


def test_a_script_can_ask_what_there_is():
    assert not hasattr(torch_npu, "npu_rms_norm")
    assert not hasattr(torch.npu, "make_graphed_callables")
