"""The trace of a profile, by the rules with which Perfetto imports one."""

import json
import math
import runpy
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from pypto_mlir.runtime.profiling.results import Arrow, Line
from pypto_mlir.runtime.profiling.trace import trace_text
from support.paths import EXAMPLES
from support.profiles import matrices, profiled, streaming


@pytest.fixture(scope="module")
def launch():
    return profiled(streaming(), 8, *matrices(256, 512))


@pytest.fixture(scope="module")
def product():
    matmul = runpy.run_path(str(EXAMPLES / "matmul.py"))["matmul"]
    a = np.zeros((256, 512), np.float16)
    return profiled(matmul, 2, a, a.T.copy(), np.zeros((256, 256), np.float32))


def events_of(launches):
    return json.loads(trace_text(launches).encode())


def slices(events, *kinds):
    return [event for event in events if event["ph"] == "X" and event["cat"] in kinds]


def names(events, kind):
    return [next(iter(event["args"].values())) for event in events if event["name"] == kind]


def with_timeline(launch, **changes):
    return replace(launch, timeline=launch.timeline._replace(**changes))


def imported_flows(events, rounded):
    """The slices that each flow joins. No slices may overlap, and no flow may miss one."""
    tracks, flows = defaultdict(list), defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            start = rounded(event["ts"] * 1000)
            tracks[event["tid"]].append((start, start + rounded(event["dur"] * 1000), event))
    for track in tracks.values():
        track.sort(key=lambda each: each[:2])
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(track))
    for end in sorted((each for each in events if "id" in each), key=lambda each: each["ts"]):
        at = rounded(end["ts"] * 1000)
        (around,) = (event for start, stop, event in tracks[end["tid"]] if start <= at < stop)
        assert end["ph"] == "sf"[len(flows[end["id"]])]
        flows[end["id"]].append(around)
    return [(source, target) for source, target in flows.values()]


def test_launches_lie_end_to_end_under_their_kernels_names(launch, product):
    launches = [launch, product, launch]
    shown = slices(events_of(launches), "launch")
    assert [(each["name"], each["dur"], each["args"]["blocks"]) for each in shown] == [
        (each.name, each.estimated_us, each.blocks) for each in launches
    ]
    for earlier, later in pairwise(shown):
        assert later["ts"] == pytest.approx(earlier["ts"] + earlier["dur"], abs=0.003)


def test_only_a_launch_names_its_kernel(product):
    events = events_of([product])
    assert [event["cat"] for event in events if "matmul" in event["name"]] == ["launch"]
    assert "pl.matmul" in {event["args"]["op"] for event in slices(events, "op", "critical path")}


def test_each_op_is_a_slice_on_its_pipe(launch):
    events, spans = events_of([launch]), launch.timeline.spans
    title, *cores = names(events, "process_name")
    assert "not measured" in title
    assert "not measured on a device" in slices(events, "about")[0]["name"]
    assert cores == [f"{core} (estimated)" for core in launch.timeline.cores]
    assert {"MTE2", "V", "MTE3"} < set(names(events, "thread_name"))
    assert len(slices(events, "op", "critical path")) == len(spans)
    assert len(slices(events, "critical path")) == sum(span.is_critical for span in spans)
    first = min(slices(events, "op", "critical path"), key=lambda event: event["ts"])
    assert first["ts"] == pytest.approx(1.7 + spans[0].start / 1650, abs=0.001)
    facts = "pl.load", str(spans[0].line), "pl.load(src, x, [row, column])", spans[0].detail
    assert tuple(first["args"][key] for key in ("op", "at", "statement", "detail")) == facts
    (note,) = slices(events, "sample")
    assert "of the 8 cores" in note["name"]


@pytest.mark.parametrize("rounded", [math.floor, round])
def test_each_sync_is_a_flow_between_its_ops(launch, product, rounded):
    flows = imported_flows(events_of([launch, product, launch]), rounded)
    assert sorted(
        (source["args"]["at"], target["args"]["at"]) for source, target in flows
    ) == sorted(
        (str(spans[arrow.source].line), str(spans[arrow.target].line))
        for _, spans, arrows, _ in (launch.timeline, product.timeline)
        for arrow in arrows
    )


def test_a_flow_that_a_viewer_would_drop_is_left_out(launch):
    span = launch.timeline.spans[0]
    times = [("MTE2", 0, 100), ("V", 0, 100), ("MTE3", 200, 200), ("MTE2", 300, 400)]
    spans = [span._replace(pipe=pipe, start=a, free=b, done=b) for pipe, a, b in times]
    arrows = [Arrow(*ends, "flag 0", span.line, True) for ends in [(0, 1), (1, 2), (3, 1)]]
    events = events_of([with_timeline(launch, spans=spans, arrows=arrows)])
    assert len(imported_flows(events, math.floor)) == 1


def test_thousands_of_long_launches_stay_small(launch):
    span = launch.timeline.spans[0]._replace(line=Line("行" * 999, 1, "行" * 999))
    spans = [span._replace(start=k, free=k + 1, done=k + 1) for k in range(20_000)]
    long = with_timeline(launch, spans=spans, arrows=())
    launches = [replace(long, name=f"kernel{k}") for k in range(5000)]
    text = trace_text([*launches, launches[7]])
    assert len(text.encode()) < 10_000_000
    events = json.loads(text)
    assert len(shown := slices(events, "launch")) == 5001
    (note,) = slices(events, "sample")
    assert (note["ts"], "has room for only" in note["name"]) == (shown[7]["ts"], True)
    assert "1 of 5,001 launches" in slices(events, "about")[0]["name"]


def test_any_text_makes_valid_unicode(launch):
    text = '"\\\n行\u2028'
    span = launch.timeline.spans[0]._replace(line=Line("\udcff.py", 3, text))
    events = events_of([replace(with_timeline(launch, spans=[span], arrows=()), name=text)])
    (op,) = slices(events, "op", "critical path")
    assert (op["args"]["at"], op["args"]["statement"]) == ("\\udcff.py:3", text)
    assert slices(events, "launch")[0]["name"] == text


def test_no_launches():
    assert slices(events_of([]), "launch", "op", "sample") == []
