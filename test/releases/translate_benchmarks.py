"""Translates the kernels of the benchmarks and of the operator project under each setting.

It prints how many there are, and each warning. The peers need not be installed.
"""

import importlib
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pypto_pro  # noqa: F401  (Before the mocks, which it would try to give a device.)
from pypto_mlir.releases import RELEASES
from pypto_mlir.runtime.jit import Kernel

ROOT = Path(__file__).resolve().parents[2]
PEERS = ("numba", "torch", "torch.nn", "torch.nn.functional", "torch_npu")


def main(folder):
    sys.modules.update({name: mock.MagicMock() for name in PEERS})
    sys.path.insert(0, str(ROOT / "benchmarks"))
    paths = [ROOT / "examples/swiglu/kernel.py", *ROOT.glob("benchmarks/*.py")]
    scripts = {path.stem: runpy.run_path(path) for path in paths}
    texts = [timed for _, timed in scripts["compile_time"]["CASES"].values()]
    texts.append(scripts["startup"]["OURS"] + scripts["startup"]["GUARDED"])
    for number, text in enumerate(text for text in texts if len(text) < 10_000):
        (path := folder / f"case_{number}.py").write_text(text)
        scripts[path.stem] = runpy.run_path(path)
    workloads = importlib.import_module("workloads")
    found = [value for script in scripts.values() for value in script.values()]
    # A kernel of threads has STATIC extents, which only a launch gives.
    jobs = [job for job in (*workloads.WORKLOADS, *workloads.VARIANTS) if job.unit != "SIMT"]
    found += [job.make.args[0] for job in jobs]
    kernels = {value for value in found if isinstance(value, Kernel)}
    for name in PEERS:
        del sys.modules[name]
    print(len(kernels))
    for kernel in kernels:
        for release in (*RELEASES, None):
            for warning in kernel.definition.translate(release=release).warnings:
                print(warning)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
