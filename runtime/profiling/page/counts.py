"""The page's panels of exact counts."""

from collections.abc import Callable
from typing import Any

from pypto_mlir.runtime.profiling.page.markup import Html, bar, panel, tag, whole
from pypto_mlir.runtime.profiling.page.view import View
from pypto_mlir.runtime.profiling.results import Counts
from pypto_mlir.runtime.profiling.units import size

QUANTITIES = {"runs": "Ops", "bytes": "Bytes", "products": "Products"}
QUANTITIES |= {"multiply_adds": "Multiply-adds", "register_ops": "Register ops"}
QUANTITIES |= {"threads": "Threads"}


def amount(quantity: str, count: float) -> Html | str:
    """Bytes are rounded to a unit, and have their full number as a tooltip."""
    if quantity == "bytes" and count:
        return tag("span", size(count), title=f"{whole(count)} bytes")
    return whole(count) if count else ""


def sums_by(counts: Counts, key: str) -> dict[str, dict[Any, int]]:
    """For each quantity that the launch has any of."""
    return {quantity: sums for quantity in QUANTITIES if (sums := counts.by(key, quantity))}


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
        (kind, QUANTITIES[quantity], *(amount(quantity, count) or "0" for count in shares))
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
        "By pipe": _totals(view, "pipe", sorted),
        "Balance": view.table(("Cores", "Each has", ">Least", ">Mean", ">Most"), balance),
        "Live at once": view.table(("Vector function", "At", ">Registers", ">Masks"), live),
        "By core": _totals(view, "core", lambda _: sorted(counts.cores)),
    }
    return tag("div.panels.wide", (panel(*each, is_exact=True) for each in tables.items()))


def _totals(view: View, key: str, ordered: Callable[[Any], list[Any]]) -> Html:
    columns = sums_by(view.launch.counts, key)
    rows = [
        (str(each), *(amount(quantity, sums.get(each, 0)) for quantity, sums in columns.items()))
        for each in ordered(columns.get("runs", {}))
    ]
    headings = key.capitalize(), *(f">{QUANTITIES[quantity]}" for quantity in columns)
    return view.table(headings, rows) if columns else Html()
