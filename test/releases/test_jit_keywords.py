"""The keywords of `pl.jit` and `pl.vector_function`, other chips, and several devices."""

import inspect
import warnings

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir.errors import InvalidArgument, NotSupported
from pypto_mlir.runtime.vendor.platform import NpuArch
from pypto_pro import _errors
from support.kernels import kernel, line_of
from support.releases import OLDER, expect_verdicts, pinned

OUT = "out: pl.Tensor[[1], pl.DT_INT64]"
NAMES = {"NpuArch": NpuArch, "pld": pl.distribute}


def decorated(keywords):
    return kernel(OUT, "out[0] = 1", decorator=f"pl.jit({keywords})", **NAMES)


@pytest.mark.parametrize(
    "keyword",
    [
        "mode='simd'",
        "mode=None",
        "max_threads=None",
        "sanitizer=False",
        "schedmode=0",
        "schedmode=1",
        "sk_cap=pl.SkCap.CAP_0_SK_ONLY",
    ],
)
def test_the_newest_keywords(keyword):
    expect_verdicts(decorated(keyword), "refuse run run", phrase=f"({keyword.split('=')[0]}=)")


def test_the_keywords_of_every_release():
    keywords = "arch=None, auto_mutex=True, name='k', pipeline=None, compile_timeout=5"
    expect_verdicts(decorated(keywords), "run run run")


def test_hints_for_the_device_change_no_result():
    caps = "pl.SkCap.CAP_1_EARLY_START_WAIT | pl.SkCap.CAP_16_BLOCKDIM_SCALE_UP"
    decorated(f"mode='simd', schedmode=1, sk_cap={caps}")(out := np.zeros(1, np.int64))
    assert (out[0], eval(caps).value) == (1, 17)


def test_the_value_of_each_capability_is_the_number_in_its_name():
    names = """CAP_0_SK_ONLY CAP_1_EARLY_START_WAIT CAP_2_EARLY_START_SET CAP_4_DISABLE_DCCI_ALL
        CAP_8_DISABLE_BATCHMODE_CHECK CAP_16_BLOCKDIM_SCALE_UP"""
    assert [pl.SkCap[name].value for name in names.split()] == [0, 1, 2, 4, 8, 16]


@pytest.mark.parametrize("name", ["CapacityUnknown", "CheckSkipped", "MutexMismatch"])
def test_the_warning_classes_by_which_scripts_filter(name):
    assert issubclass(getattr(_errors, name), _errors.PyptoProWarning)
    assert issubclass(_errors.PyptoProWarning, UserWarning)


def test_the_signature_shows_the_keywords():
    parameters = inspect.signature(pl.jit).parameters
    assert [parameters[name].default for name in ("target", "mode", "schedmode")] == [None, None, 0]


@pytest.mark.parametrize(
    ("keyword", "errors", "message"),
    [
        ({"auto_mutx": True}, (InvalidArgument, TypeError), "did you mean 'auto_mutex'"),
        ({"mode": "mimd"}, (InvalidArgument,), "'simd', 'aicpu_kernel', 'simt', not 'mimd'"),
        ({"mode": []}, (InvalidArgument,), "the mode of a kernel"),
        ({"max_threads": 64}, (NotSupported,), "max_threads belongs to mode='simt'"),
        ({"sk_cap": 3}, (TypeError, ValueError), "members of pl.SkCap"),
        *(({"schedmode": value}, (ValueError,), "0 or 1") for value in (2, True, 1.0, None)),
    ],
)
def test_bad_keywords_are_refused_at_once(keyword, errors, message):
    for error in errors:
        with pytest.raises(error, match=message):
            pl.jit(**keyword)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ("arch='9201'", "Ascend 960"),
        ("arch=NpuArch.DAV_9201", "Ascend 960"),
        ("arch=NpuArch.DAV_UNKNOWN", "only the Ascend 950"),
    ],
)
def test_such_a_kernel_can_be_defined_but_not_launched(keywords, message):
    main = decorated(keywords)
    with pytest.raises(NotSupported, match=message):
        main(np.zeros(1, np.int64))


def test_the_older_name_of_the_chip_is_deprecated():
    with warnings.catch_warnings(record=True, action="always") as caught:
        kernels = [decorated(f"arch={arch}") for arch in ("'a5'", "'3510'", "NpuArch.DAV_3510")]
    (warning,) = caught
    assert warning.category is DeprecationWarning
    assert warning.filename == kernels[0].definition.position.file
    assert all(map(pypto_mlir.translate, kernels))


FUNCTIONS = """
    @pl.vector_function(mode="simd")
    def newer(): pass

    @pl.vector_function
    def older(): pass

    @pl.vector_function
    def outer():
        newer()
"""


@pytest.mark.parametrize(
    ("call", "verdicts"),
    [("newer()", "refuse run run"), ("outer()", "refuse run run"), ("older()", "run run run")],
)
def test_the_mode_of_a_vector_function_counts_where_it_is_called(call, verdicts):
    expect_verdicts(kernel(OUT, call, FUNCTIONS), verdicts, "newer()", "vector_function(mode=)")


def test_a_simt_function_with_a_mode_is_told_the_older_decorator():
    entry = '@pl.vector_function(mode="simt", max_threads=32)\ndef entry(): pass'
    main = kernel(OUT, "with pl.section_vector(): entry[32]()", entry)
    expect_verdicts(main, "refuse run run", "entry[32]()", "with `pl.simt.function`")


def test_a_vector_function_that_gains_a_mode_is_checked_again():
    main, out = kernel(OUT, "older()", FUNCTIONS), np.zeros(1, np.int64)
    names = main.__wrapped__.__globals__
    with pinned(OLDER):
        main(out)
        names["older"] = pl.vector_function(mode="simd")(names["older"].__wrapped__)
        with pytest.raises(NotSupported, match=r"refuses `pl\.vector_function"):
            main(out)


NOT_COVERED = "communication between devices is not covered"
DECLARATIONS = """
    BYTES, OP, OPTION = 2 * pld.CHANNEL_UB_BYTES, pld.ReduceOp.SUM, pld.UrmaOption(fence=True)

    def exchange(channel: pld.Channel, signal: pld.Signal[[1], pl.DT_INT32]):
        pld.barrier(channel)
"""


@pytest.mark.parametrize("name", ["create_window", "dump_topology", "Window", "make_dtensor"])
def test_the_host_functions_of_several_devices(name):
    with pytest.raises(NotSupported, match=f"'pld.{name}' is not supported: {NOT_COVERED}"):
        getattr(pl.distribute, name)([1], group=None)


@pytest.mark.parametrize(
    ("parameters", "body", "line"),
    [
        ("window: pld.Window", "pass", "def main"),
        (f"{OUT}, window: pld.Window[[8], F32]", "pass", "def main"),
        ("x: pld.DTensor[[8], F32]", "pass", "def main"),
        (OUT, "peer = pld.remote_tensor(out, 1)", "remote_tensor"),
        (OUT, "queue = pld.channel(0, protocol=pld.Protocol.URMA)", "pld.channel"),
        (OUT, "option = pld.UrmaOption()", "UrmaOption"),
        (OUT, "exchange(out, out)", "pld.barrier"),
        (OUT, "queue = pld.BufferChannel()", "BufferChannel"),
        (OUT, "pld.notify_all(out, op=pld.NotifyOp.Set)", "notify_all"),
        *(
            (OUT, f"pld.{name}(out)", name)
            for name in ("remote_ptr", "buffer_channel", "get_tile", "put_tile")
        ),
    ],
)
def test_a_kernel_for_several_devices_is_refused_at_its_launch(parameters, body, line):
    main = kernel(parameters, body, DECLARATIONS, **NAMES)
    with pytest.raises(NotSupported, match=NOT_COVERED) as caught:
        main(np.zeros(1, np.int64))
    assert line in line_of(caught.value)
