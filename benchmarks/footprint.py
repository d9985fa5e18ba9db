"""The memory of a launch of 32 mixed blocks, and what many launches leave behind. Linux only."""

import runpy
from pathlib import Path

import numpy as np

import pypto_mlir.language as pl

LAUNCHES = 10_000
Space = pl.MemorySpace


def status(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def resident_megabytes():
    return status("VmRSS") / 1e3


@pl.jit
def fill_on_chip_memory(x: pl.Tensor[[512, 512], pl.DT_FP16], rows: pl.DT_INT64):
    """A kernel that with 512 rows writes all of Mat and Vec. Its barrier keeps all blocks alive."""
    with pl.section_cube():
        mat = pl.make_tile(
            pl.TileType(shape=[512, 512], dtype=pl.DT_FP16, target_memory=Space.Mat), addr=0
        )
        pl.set_validshape(mat, [rows, 512])
        pl.load(mat, x, [0, 0])
    with pl.section_vector():
        vec = pl.make_tile(pl.TileType(shape=[248, 512], dtype=pl.DT_FP16), addr=0)
        pl.set_validshape(vec, [pl.min(rows, 248), 512])
        pl.load(vec, x, [0, 0])
    pl.system.sync_all()


def main():
    flash = runpy.run_path(Path(__file__).parent.parent / "examples/flash_attention.py")
    heads, x = np.ones((4, 8, 512, 128), np.float16), np.ones((512, 512), np.float16)
    flash["attention"](*heads[:, :1, :128].copy())
    fill_on_chip_memory(x, 1)

    def report(label, run):
        memory, threads = resident_megabytes(), status("Threads")
        run()
        added = resident_megabytes() - memory, status("Threads") - threads
        print(f"| {label} | {added[0]:.1f} MB | {added[1]} |", flush=True)

    def launch_often(launches=LAUNCHES):
        for _ in range(launches // 2):
            flash["attention"][32](*heads[:, :1, :128])
            fill_on_chip_memory[32](x, 1)

    print("| Launches of 32 mixed blocks | Added memory | Added threads |\n|---|---|---|")
    report("flash attention", lambda: flash["attention"][32](*heads))
    report("all blocks alive, Mat and Vec full", lambda: fill_on_chip_memory[32](x, 512))
    launch_often(40)  # Repeats have a compilation of their own.
    report(f"{LAUNCHES:,} more of these two kernels, on small inputs", launch_often)


if __name__ == "__main__":
    main()
