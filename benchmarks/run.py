"""Times each workload beside its peers, and prints Markdown tables.

Each thread count has a process of its own, in which the contenders take turns. Every result is
checked first, and a time is the best of all turns, launch included. The figure to read is the
fastest peer's time over ours. A streaming row also has the time of a `memcpy` that moves as many
bytes, on one thread, over ours.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import avx2
import chart

from pypto_mlir.runtime.settings import cpu_count

OURS = "pypto-mlir"
LIBRARIES = [OURS, "NumPy", "PyTorch", "Numba"]
SIZES = {"small": "0.5 MiB", "medium": "2 MiB", "large": "20 MiB"}
THREAD_SETTINGS = [f"{name}_NUM_THREADS" for name in ("PYPTO", "OMP", "OPENBLAS", "MKL", "NUMBA")]
SLOWING_NUMPY = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments():
    cpus = cpu_count()
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="NAME", help="rows whose name contains this; repeatable")
    add("--variants", action="store_true", help="add other kernels for the same jobs")
    add("--threads", type=positive, nargs="+", default=sorted({1, cpus}), help="default: 1 and all")
    add("--size", choices=SIZES, nargs="+", default=list(SIZES), dest="sizes")
    add("--rounds", type=positive, default=15)
    add("--avx2", action="store_true", help="hold our kernels and the peers to AVX2")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios as an SVG file")
    return parser.parse_args()


def measure(arguments, threads):
    environment = {name: value for name, value in os.environ.items() if name not in SLOWING_NUMPY}
    environment |= dict.fromkeys(THREAD_SETTINGS, str(threads))
    environment |= avx2.environment() if arguments.avx2 else {}
    options = json.dumps(vars(arguments) | {"threads": threads, "chart": None})
    command = [sys.executable, Path(__file__).with_name("measure.py"), options]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        yield from map(json.loads, process.stdout)
    if process.returncode:
        sys.exit(1)


def speedup(record):
    times = record["times"]
    return min(seconds for name, seconds in times.items() if name != OURS) / times[OURS]


def setting(record):
    threads = "1 thread" if record["threads"] == 1 else f"{record['threads']} threads"
    return f"{threads}, {SIZES[record['size']]}"


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_times(record):
    def time_of(library):
        ways = [t for name, t in record["times"].items() if name.split(",")[0] == library]
        return f"{min(ways) * 1e6:,.1f} µs" if ways else "n/a"

    ratio = f"{speedup(record):.2f}×"
    memory = "n/a" if record.get("memory") is None else f"{record['memory']:,} KiB"
    copy = f"{record['copy'] / record['times'][OURS]:.2f}×" if record.get("copy") else "n/a"
    print_row(record["name"], setting(record), *map(time_of, LIBRARIES), ratio, copy, memory)


def print_means(records):
    groups = {}
    for record in records:
        if record["kind"].startswith(("vector", "SIMT")):
            groups.setdefault((record["kind"], setting(record)), []).append(record)
    if groups:
        print_header("Over the fastest peer", "Setting", "Geometric mean", "Lowest")
    for (kind, name), group in sorted(groups.items(), key=lambda item: item[0][0]):
        mean, worst = geometric_mean(map(speedup, group)), min(group, key=speedup)
        print_row(f"{kind} rows", name, f"{mean:.2f}×", f"{speedup(worst):.2f}× ({worst['name']})")


def print_scaling(records):
    alone = {(r["name"], r["size"]): r["times"][OURS] for r in records if r["threads"] == 1}
    rows = {}
    for record in records:
        if record["threads"] > 1 and (seconds := alone.get((record["name"], record["size"]))):
            ratio = seconds / record["times"][OURS]
            rows.setdefault(record["name"], {})[setting(record)] = f"{ratio:.2f}×"
    if rows:
        print_header("Over one thread", *next(iter(rows.values())))
    for name, cells in rows.items():
        print_row(name, *cells.values())


def main():
    arguments, records, launches = parse_arguments(), [], []
    ratios = "Over the fastest peer", "Over `memcpy`"
    print_header("Workload", "Setting", *LIBRARIES, *ratios, "Added memory")
    for threads in arguments.threads:
        for record in measure(arguments, threads):
            if record["kind"] == "launch":
                launches.append(record)
                continue
            print_times(record)
            records.append(record)
    print_means(records)
    print_scaling(records)
    for record in launches[:1]:
        seconds, ratio = record["times"][OURS], 1 / speedup(record)
        print(f"\nA warm launch takes {seconds * 1e6:.1f} µs, {ratio:.1f}× a 64-element `np.add`.")
    if arguments.chart and records:
        bars = {}
        for record in records:
            bars.setdefault(record["name"], {})[setting(record)] = speedup(record)
        arguments.chart.write_text(chart.draw(bars), encoding="utf-8")


if __name__ == "__main__":
    main()
