"""A profile as a short table for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from pypto_mlir.errors import printable
from pypto_mlir.runtime.profiling.results import Counts, Estimate, Line
from pypto_mlir.runtime.profiling.units import duration, percent, size

if TYPE_CHECKING:
    from pypto_mlir.runtime.profiling.launch import Launch

_WIDTH, _LABEL = 100, 12
_MOST_DETAILED, _MOST_LISTED, _MOST_LINES, _MOST_STALLS = 3, 20, 5, 3
_LEAST_SHARE = 0.01
_QUANTITIES = {"products": "products", "multiply_adds": "multiply-adds"}
_QUANTITIES |= {"register_ops": "register ops", "threads": "threads", "runs": "ops"}


def profile_text(launches: Sequence["Launch"]) -> str:
    """The launches that take the most time in full, after a list of all if there are several."""
    if not launches:
        return "No kernel was launched."
    times = Counter(launches)
    ranked = sorted(times, key=lambda launch: -launch.estimated_us * times[launch])
    parts = [launch_text(launch) for launch in times if launch in ranked[:_MOST_DETAILED]]
    if len(launches) > 1:
        total = _time(sum(launch.estimated_us for launch in launches), launches)
        lines = [f"{len(launches):,} launches, estimated at {total} in all"]
        lines += [
            f"{times[launch]:>6,} x {_time(launch.estimated_us, [launch]):>10}  {_title(launch)}"
            f", moving {size(launch.counts.total('bytes'))}"
            for launch in ranked[:_MOST_LISTED]
        ]
        lines += [f"  and {len(ranked) - _MOST_LISTED:,} more"] * (len(ranked) > _MOST_LISTED)
        parts.insert(0, "\n".join(lines))
    return "\n\n".join(parts)


def launch_text(launch: "Launch") -> str:
    lines = [f"{_title(launch)} at {launch.line}", "Exact counts", *_counts(launch.counts)]
    lines += [f"Estimates for the {launch.estimate.chip}, from a model and not from a device"]
    lines += _estimate(launch.estimate)
    lines += ["Advice, with the gain that the model predicts"] * bool(launch.advice)
    for advice in launch.advice:
        gain = f"saves {percent(advice.gain)}"
        if advice.joint_gain > advice.gain + _LEAST_SHARE:
            gain += f" alone, and all of these together {percent(advice.joint_gain)}"
        lines += [f"  {advice.line}: {gain}", *_wrapped("", advice.message, 4)]
    return "\n".join(lines)


def _title(launch: "Launch") -> str:
    return f"{printable(launch.name)}[{launch.blocks}]"


def _time(microseconds: float, launches: Iterable["Launch"]) -> str:
    is_bound = any(launch.estimate.untimed for launch in launches)
    return f"{'over ' * is_bound}{duration(microseconds)}"


def _wrapped(label: str, text: str, indent: int = _LABEL + 2) -> list[str]:
    first = f"  {label}".ljust(indent)
    wrapper = textwrap.TextWrapper(
        _WIDTH, first, " " * indent, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text)


def _listed(label: str, items: Iterable[str]) -> list[str]:
    """Items that are parted by commas, and kept whole."""
    text = ", ".join(item.replace(" ", "\0") for item in items)
    return [line.replace("\0", " ") for line in _wrapped(label, text)]


def _place(line: Line) -> str:
    return f"{printable(PurePath(line.file).name)}:{line.number}"


def _counts(counts: Counts) -> Iterator[str]:
    paths = counts.by("path", "bytes")
    yield from _listed("bytes", (f"{path} {size(total)}" for path, total in paths.items()))
    totals = {name: counts.total(field) for field, name in _QUANTITIES.items() if field != "runs"}
    yield from _listed("work", (f"{total:,} {name}" for name, total in totals.items() if total))
    for index, kind in enumerate(dict.fromkeys(core.kind for core in counts.cores)):
        own = [each for each in counts.balance if each.kind == kind]
        shares = [f"{sum(core.kind == kind for core in counts.cores)} {kind}"]
        for each in [each for each in own if each.quantity != "runs"] or own:
            show = size if each.quantity == "bytes" else "{:,}".format
            amount = " to ".join(dict.fromkeys(map(show, (each.least, each.most))))
            shares.append(f"{amount} {_QUANTITIES.get(each.quantity, 'moved')} each")
        yield from _listed("" if index else "cores", shares)
    used = (f"{space} {size(a)} of {size(b)}" for space, (a, b) in counts.memory.items())
    yield from _listed("on chip", used)
    for index, each in enumerate(counts.pressure):
        live = f"{each.registers} register{'s' * (each.registers != 1)}"
        live += f" and {each.masks} mask{'s' * (each.masks != 1)} in {printable(each.function)}"
        warning = f", too many at {_place(each.line)}: it spills" if each.spills else ""
        yield from _wrapped("" if index else "live", live + warning)


def _estimate(estimate: Estimate) -> Iterator[str]:
    time, cycles = duration(estimate.microseconds), estimate.cycles or 1
    if estimate.untimed:
        untimed = " and ".join(estimate.untimed)
        verb = "are" if len(estimate.untimed) > 1 else "is"
        yield from _wrapped("time", f"over {time}: {untimed} {verb} counted but not timed")
    else:
        yield from _wrapped("time", f"{time}, bound by {estimate.bound}")
    if estimate.untimed and list(estimate.busy) == ["vector S"]:
        return  # All that is timed is the issue of the threads.
    yield from _wrapped("guessed", f"{percent(estimate.guessed)} of the critical path")
    busy = ((name, each.share) for name, each in estimate.busy.items())
    yield from _listed("busy", (f"{name} {percent(share)}" for name, share in busy))
    costs = [cost for cost in estimate.costs if cost.within is None][:_MOST_LINES]
    costs = [cost for cost in costs if cost.critical >= _LEAST_SHARE * cycles]
    width = max((len(_place(cost.line)) for cost in costs), default=0)
    for index, cost in enumerate(costs):
        head = f"  {'' if index else 'path':{_LABEL}}{percent(cost.critical / cycles):>4}  "
        head += f"{_place(cost.line):{width}}  {cost.pipe:4}  "
        text, room = printable(cost.line.text), max(_WIDTH - len(head), _LABEL)
        yield head + (text if len(text) <= room else f"{text[: room - 3]}...")
    stalls = [stall for stall in estimate.stalls if stall.cycles >= _LEAST_SHARE * cycles]
    for index, stall in enumerate(stalls[:_MOST_STALLS]):
        text = (
            f"{_place(stall.line)} ({stall.pipe}) waits for {_place(stall.awaited)} "
            f"({stall.awaited_pipe}) through {stall.wait}: {stall.times:,} x "
            f"{stall.cycles / stall.times:,.0f} cycles"
        )
        yield from _wrapped("" if index else "stalls", text)
    for index, note in enumerate(estimate.notes):
        yield from _wrapped("" if index else "notes", note)
