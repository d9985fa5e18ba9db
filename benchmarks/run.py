"""Times each workload beside its peers on one thread, and prints a Markdown table.

The contenders take turns, so that a change in the machine's speed hits them alike. Every result
is checked first. The figure to read is the last: the fastest peer's time over ours.
"""

import os
import statistics
import time

for variable in ("PYPTO_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[variable] = "1"
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # These would slow NumPy.
    os.environ.pop(variable, None)

import numpy as np  # noqa: E402
from workloads import WORKLOADS  # noqa: E402

COLUMNS = ["pypto-mlir", "NumPy", "PyTorch", "Numba"]
ROUNDS = 20
CALLS_PER_ROUND = 5


def best_time(run):
    times = []
    for _ in range(CALLS_PER_ROUND):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(workload):
    """The median over rounds of each contender's best time in a round."""
    for name, run in workload.contenders.items():
        np.asarray(run())[...] = 0  # Contenders share their output, so none may inherit a result.
        result, expected = np.asarray(run()).ravel(), workload.expected.ravel()
        np.testing.assert_allclose(result, expected, 0, workload.tolerance, err_msg=name)
    rounds = [
        {name: best_time(run) for name, run in workload.contenders.items()} for _ in range(ROUNDS)
    ]
    return {
        name: statistics.median(times[name] for times in rounds) for name in workload.contenders
    }


def main():
    print(f"| Workload | {' | '.join(COLUMNS)} | Over the fastest peer |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    for make_workload in WORKLOADS:
        workload = make_workload(np.random.default_rng(0))
        times = measure(workload)
        ours, *peers = times.values()
        cells = (f"{times[name] * 1e6:,.0f} µs" if name in times else "n/a" for name in COLUMNS)
        print(f"| {workload.name} | {' | '.join(cells)} | {min(peers) / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
