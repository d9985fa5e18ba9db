"""The page's panels of estimates: the time, where it goes, and what would shorten it."""

from pypto_mlir.runtime.profiling.page.markup import Html, bar, panel, pipe_name, tag, time, whole
from pypto_mlir.runtime.profiling.page.view import View
from pypto_mlir.runtime.profiling.units import percent

_MOST_STALLS, _MOST_ADVICE, _MOST_NOTES = 12, 40, 20


def summary(view: View) -> Html:
    estimate, most = view.launch.estimate, view.most(_MOST_NOTES)
    facts = {
        "Bound by": "not known, as part is untimed" if estimate.untimed else estimate.bound,
        "Guessed": f"{percent(estimate.guessed)} of the critical path",
        "Overhead": time(estimate.overhead, False),
        "On cores": f"{whole(estimate.cycles)} cycles at {estimate.megahertz:g} MHz",
    }
    headline = panel(
        f"Time on the {estimate.chip}",
        tag("p.time", time(estimate.microseconds, bool(estimate.untimed))),
        tag("dl", ((tag("dt", name), tag("dd", fact)) for name, fact in facts.items())),
        (tag("p.warning", f"Counted but not timed: {each}.") for each in estimate.untimed[:most]),
        (tag("p.aside", note) for note in estimate.notes[:most]),
    )
    causes = [
        (cause, bar(cycles / (estimate.cycles or 1), pipe=_pipe_in(cause)), whole(cycles))
        for cause, cycles in estimate.causes.items()
    ]
    busy = [
        (name, bar(share, pipe=name.split()[-1]), whole(cycles))
        for name, (cycles, share) in estimate.busy.items()
    ]
    tables = {
        "Critical path": view.table(("Cause", "Share", ">Cycles"), causes),
        "Busy pipes": view.table(("On its busiest core", "Of the time", ">Cycles"), busy),
    }
    aside = "Of the timed part only." * bool(estimate.untimed)
    return tag("div.panels", headline, (panel(*each, aside=aside) for each in tables.items()))


def _pipe_in(cause: str) -> str:
    return cause.split()[1] if cause.startswith("pipe ") else ""


def advice(view: View) -> Html:
    pieces = view.launch.advice
    is_joint, aside = len(pieces) > 1, ""
    if is_joint:
        aside = f"All of these together save {percent(pieces[0].joint_gain)}."
    rows = [
        (
            (tag("b", f"saves {percent(each.gain)}"), " alone" * is_joint),
            view.link(each.line),
            each.message,
        )
        for each in pieces
    ]
    return tag("div.advice", panel("Advice", view.table([""] * 3, rows, _MOST_ADVICE), aside=aside))


def stalls(view: View) -> Html:
    rows = [
        (
            (pipe_name(stall.pipe), " ", view.link(stall.line)),
            (pipe_name(stall.awaited_pipe), " ", view.link(stall.awaited)),
            stall.wait,
            whole(stall.times),
            whole(stall.cycles / stall.times),
            whole(stall.cycles),
        )
        for stall in view.launch.estimate.stalls
        if stall.cycles >= 1
    ]
    headings = "Idle", "Waiting for", "Through", ">Times", ">Cycles each", ">In all"
    aside = "The waits on the critical path. Pipes can be idle at once, so these do not add up."
    return panel("Stalls", view.table(headings, rows, _MOST_STALLS), aside=aside)
