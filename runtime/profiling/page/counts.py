"""The page's panels of exact counts."""

from itertools import groupby
from typing import Any

from pypto_mlir.runtime.profiling.page.markup import Html, bar, panel, pipe_name, tag, whole
from pypto_mlir.runtime.profiling.page.view import View
from pypto_mlir.runtime.profiling.results import Counts
from pypto_mlir.runtime.profiling.units import size

QUANTITIES = {"runs": "Ops", "bytes": "Bytes", "products": "Products"}
QUANTITIES |= {"multiply_adds": "Multiply-adds", "register_ops": "Register ops"}
QUANTITIES |= {"threads": "Threads"}


def _amount(quantity: str, count: float) -> str:
    """Bytes are rounded to a unit, and have their full number as a tooltip."""
    if quantity == "bytes" and count:
        return tag("span", size(count), title=f"{whole(count)} bytes")
    return whole(count) if count else ""


def sums_by(counts: Counts, key: str) -> dict[str, dict[Any, int]]:
    """For each quantity that the launch has any of."""
    return {quantity: sums for quantity in QUANTITIES if (sums := counts.by(key, quantity))}


def amounts(columns: dict[str, dict[Any, int]], key: Any) -> list[str]:
    return [_amount(quantity, sums.get(key, 0)) for quantity, sums in columns.items()]


def counts(view: View) -> Html:
    counts = view.launch.counts
    moved = counts.by("path", "bytes")
    paths = [
        (path, bar(count / max(moved.values()), size(count)), whole(count))
        for path, count in moved.items()
    ]
    memory = [
        (space, bar(used / capacity), whole(used), size(capacity))
        for space, (used, capacity) in counts.memory.items()
    ]
    balance = [
        (kind, QUANTITIES[quantity], *(_amount(quantity, count) or "0" for count in shares))
        for kind, quantity, *shares in counts.balance
    ]
    live = [
        (
            each.function,
            (view.link(each.line), each.spills and tag("b.warning", " too many")),
            whole(each.registers),
            whole(each.masks),
        )
        for each in counts.pressure
    ]
    tables = {
        "Bytes by path": view.table(("Path", "Size", ">Bytes"), paths),
        "On-chip memory": view.table(("Memory", "Under tiles", ">Bytes", ">Of"), memory),
        "Live at once": view.table(("Vector function", "At", ">Registers", ">Masks"), live),
        "Balance": view.table(("Cores", "Each has", ">Least", ">Mean", ">Most"), balance),
        "By pipe": _by_pipe(view),
        "By core": _by_core(view),
    }
    return tag("div.panels.counts", (panel(*each, is_exact=True) for each in tables.items()))


def _by_pipe(view: View) -> Html:
    columns = sums_by(view.launch.counts, "pipe")
    rows = [(pipe_name(pipe), *amounts(columns, pipe)) for pipe in sorted(columns.get("runs", ()))]
    return view.table(("Pipe", *(f">{QUANTITIES[each]}" for each in columns)), rows)


def _by_core(view: View) -> Html:
    """Neighbours that did the same share a row."""
    columns, rows = sums_by(view.launch.counts, "core"), list[Any]()
    cores = sorted(view.launch.counts.cores) if columns else []
    for (kind, cells), group in groupby(cores, lambda core: (core.kind, amounts(columns, core))):
        first, *others = group
        name = f"each of {kind} cores {first.number} to {others[-1].number}" if others else first
        rows.append((str(name), *cells))
    return view.table(("Core", *(f">{QUANTITIES[each]}" for each in columns)), rows)
