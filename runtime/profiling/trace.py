"""A profile in Chrome's JSON trace format, which Perfetto opens."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, count
from typing import TYPE_CHECKING, Any

from pypto_mlir.errors import printable
from pypto_mlir.runtime.profiling.results import Arrow, Core, Span

if TYPE_CHECKING:
    from pypto_mlir.runtime.profiling.launch import Launch

_MOST_BYTES, _LEAST_BYTES = 9_000_000, 500_000
"""Of the whole trace; and of the ops, however much room the list of launches takes."""
_MOST_DETAILED, _MOST_CHARACTERS = 16, 200
_LAUNCHES = "Launches (estimated, not measured)"
_LEAST_ANCHOR_NS = 4
"""A shorter slice has no inside at which a flow could be tied to it."""

Event = dict[str, Any]


def trace_text(launches: Sequence["Launch"]) -> str:
    """A list of events: each launch under its kernel's name, and the ops of the costliest."""
    trace = _Trace({launch.name for launch in launches})
    track = trace.track(_LAUNCHES, "launches")
    # Viewers round to nanoseconds, each in its own way. A gap of one keeps slices apart.
    lengths = [math.ceil(launch.estimated_us * 1000) + 1 for launch in launches]
    firsts = dict["Launch", int]()
    for launch, start in zip(launches, accumulate(lengths, initial=0), strict=False):
        firsts.setdefault(launch, start)
        facts = {"blocks": launch.blocks, "estimated": True, "bound": launch.estimate.bound}
        if launch.estimate.untimed:
            facts["not timed"] = " and ".join(launch.estimate.untimed)
        trace.add(_slice(launch.name, track, start, launch.estimated_us, "launch", facts))
    times, limit = Counter(launches), max(_MOST_BYTES, trace.size + _LEAST_BYTES)
    ranked = sorted(times, key=lambda launch: -launch.estimated_us * times[launch])
    detailed = 0
    while detailed < min(len(ranked), _MOST_DETAILED) and trace.size < limit:
        trace.add_ops(ranked[detailed], firsts[ranked[detailed]], limit)
        detailed += 1
    about = "Estimates by pypto-mlir, not measured on a device."
    if detailed < len(launches):
        about += (
            f" Ops are shown for {detailed} of {len(launches):,} launches: the costliest, "
            "and of those that did just the same only the first."
        )
    trace.add_note("about", about, 0, sum(lengths) / 1000, {})
    return "[" + ",\n".join(trace.events) + "]\n"


def _slice(name: str, track: Event, ns: int, microseconds: float, kind: str, facts: Event) -> Event:
    times = {"ts": ns / 1000, "dur": microseconds}
    return {"name": printable(name), "ph": "X", **times, **track, "cat": kind, "args": facts}


def _metadata(kind: str, track: Event, /, **facts: Any) -> Event:
    return {"name": kind, "ph": "M", **track, "args": facts}


def _clipped(text: str) -> str:
    half = _MOST_CHARACTERS // 2
    return printable(text if len(text) <= 2 * half else f"{text[:half]}...{text[-half:]}")


class _Trace:
    def __init__(self, kernels: set[str]) -> None:
        self.events, self.size = list[str](), 0
        self._numbers, self._flows = count(1), count(1)
        self.track, self._process = cache(self._new_track), cache(self._new_process)
        self._kernels, self._name = sorted(kernels), cache(self._new_name)

    def add(self, event: Event) -> None:
        self.events.append(json.dumps(event, separators=(",", ":")))
        self.size += len(self.events[-1]) + 2

    def _new_process(self, name: str) -> int:
        process = {"pid": next(self._numbers)}
        self.add(_metadata("process_name", process, name=name))
        self.add(_metadata("process_sort_index", process, sort_index=process["pid"]))
        return process["pid"]

    def _new_track(self, process: str, name: str) -> Event:
        track = {"pid": self._process(process), "tid": next(self._numbers)}
        self.add(_metadata("thread_name", track, name=name))
        return track

    def _pipe(self, core: Core, pipe: str) -> Event:
        return self.track(f"{core} (estimated)", pipe)

    def _new_name(self, text: str) -> str:
        """`pl.Matmul` beside a kernel `matmul`, since scripts add up the events that name it."""
        for kernel in self._kernels:
            text = text.replace(kernel, kernel[:1].swapcase() + kernel[1:])
        return text

    def add_ops(self, launch: "Launch", start: int, limit: int) -> None:
        """Adds a launch's timeline in order of time, until the trace has `limit` bytes."""
        timeline, estimate, spans = launch.timeline, launch.estimate, launch.timeline.spans
        for core in timeline.cores:
            for pipe in sorted({span.pipe for span in spans if span.core == core}):
                self._pipe(core, pipe)

        def ns(cycles: float) -> int:
            return start + round((estimate.overhead + cycles / estimate.megahertz) * 1000)

        order = sorted(range(len(spans)), key=lambda index: spans[index].start)
        places = {index: place for place, index in enumerate(order)}
        arrows = defaultdict[int, list[Arrow]](list)
        for arrow in timeline.arrows:
            arrows[max(places[arrow.source], places[arrow.target])].append(arrow)
        sample = timeline.sample or "It shows every op of every core."
        for place, index in enumerate(order):
            if self.size >= limit:
                sample = f"{timeline.sample} This trace has room for only {place:,} of the ops."
                break
            self.add(self._op(span := spans[index], ns(span.start), ns(span.free)))
            for arrow in arrows[place]:
                ends = spans[arrow.source], spans[arrow.target]
                if all(ns(end.free) - ns(end.start) >= _LEAST_ANCHOR_NS for end in ends):
                    for event in self._flow(arrow, ends, [ns(end.start) for end in ends]):
                        self.add(event)
        facts = {"chip": estimate.chip, "notes": " ".join(estimate.notes)}
        self.add_note("sample", sample.strip(), start, launch.estimated_us, facts)

    def add_note(self, topic: str, text: str, ns: int, microseconds: float, facts: Event) -> None:
        track = self.track(_LAUNCHES, topic)
        self.add(_slice(self._name(text), track, ns, microseconds, topic, facts))

    def _op(self, span: Span, start: int, free: int) -> Event:
        facts = {
            "op": _clipped(span.op),
            "at": _clipped(str(span.line)),
            "statement": _clipped(span.line.text),
            "detail": span.detail,
            "cycles": round(span.free - span.start),
            "latency": round(span.done - span.free),
        }
        name, track = self._name(facts["op"]), self._pipe(*span[:2])
        kind = "critical path" if span.is_critical else "op"
        facts = {key: fact for key, fact in facts.items() if fact}
        return _slice(name, track, start, max(free - start - 1, 0) / 1000, kind, facts)

    def _flow(self, arrow: Arrow, ends: tuple[Span, Span], starts: list[int]) -> Iterator[Event]:
        """A viewer ties each end to the slice around it, and drops a flow that goes back."""
        flow = {"name": self._name(arrow.wait), "cat": "sync", "id": next(self._flows)}
        (source, target), (sent, received) = ends, starts
        if sent <= received:
            yield flow | {"ph": "s", "ts": (sent + 1) / 1000, **self._pipe(*source[:2])}
            end = {"ph": "f", "bp": "e", "ts": (received + 2) / 1000}
            yield flow | end | self._pipe(*target[:2])
