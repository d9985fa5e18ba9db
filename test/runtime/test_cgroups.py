"""The default thread count under a CPU quota, in Python and in an object, on made-up cgroups."""

import os
import shutil
import subprocess
import sys

import pytest

import pypto_mlir
from pypto_mlir import cgroups
from pypto_mlir.runtime import settings

CPUS = 16
V1 = "4:memory:/other\n3:cpuset:/other\n2:cpu,cpuacct:/pod/box\n"


def v1(group, quota, period=100_000):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": period}


CASES = {
    "no cgroups": (None, {}, CPUS),
    "no quota": ("0::/a\n", {"a/cpu.max": "max 100000"}, CPUS),
    "a container's root": ("0::/\n", {"cpu.max": "300000 100000"}, 3),
    "rounded up": ("0::/a\n", {"a/cpu.max": "200001 100000"}, 3),
    "at least one": ("0::/a\n", {"a/cpu.max": "1000 100000"}, 1),
    "more than the CPUs": ("0::/a\n", {"a/cpu.max": "4000000 100000"}, CPUS),
    "an ancestor's": (
        "0::/a/b/c\n",
        {"a/cpu.max": "100000 50000", "a/b/cpu.max": "max 1000", "a/b/c/cpu.max": "5000 1000"},
        2,
    ),
    "not a sibling's or a child's": (
        "0::/a\n",
        {"ab/cpu.max": "1 1", "a/b/cpu.max": "1 1", "a/cpu.max": "4 1"},
        4,
    ),
    "odd names": ("0::/a:b c/\udcbd%s\n", {"a:b c/\udcbd%s/cpu.max": "5 1"}, 5),
    "nonsense": ("0::/a/b\n\n", {"a/b/cpu.max": "5 0", "a/cpu.max": "", "cpu.max": "x y"}, CPUS),
    "version 1": (V1, v1("pod/box", 250_000) | v1("other", 1) | v1(".", -1), 3),
    "version 1, an ancestor's": (V1, v1("pod/box", -1) | v1("pod", 1000, 250), 4),
    "version 1, only its own group mounted": (V1, v1(".", 600_000), 6),
    "both versions": (V1 + "0::/\n", v1("pod/box", 700_000), 7),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("cgroups") / "root"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cgroups, "MEMBERSHIPS", str(root / "memberships"))
        patch.setattr(cgroups, "MOUNT", str(root / "mount"))
        patch.delenv("PYPTO_NUM_THREADS", raising=False)
        yield root
    settings._forget_cpus()


@pytest.fixture(params=CASES)
def expected(request, root):
    """Writes the files of a case, and gives its thread count."""
    memberships, files, count = CASES[request.param]
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    if memberships is not None:
        (root / "memberships").write_bytes(os.fsencode(memberships))
    for name, text in files.items():
        (path := root / "mount" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return count


def test_a_launch_from_python(expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(CPUS))
    settings._forget_cpus()
    assert settings.thread_count() == expected
    monkeypatch.setenv("PYPTO_NUM_THREADS", "9")
    assert settings.thread_count() == 9


COUNTS_THREADS = f"""
#include <stdio.h>
#include <string.h>
#include "k.h"
static int threads;
int __wrap_pthread_create(void) {{ return ++threads; }}  /* It fails, so the caller does it all. */
int __wrap_sched_getaffinity(int process, size_t size, void *cpus) {{
  memset(memset(cpus, 0, size), 255, {CPUS // 8});
  return 0;
}}
int main(void) {{
  for (int call = 0; call < 2; call++) {{
    threads = 1;
    if (k(64)) return 1;
    printf("%d ", threads);
  }}
}}
"""


@pytest.fixture(scope="module")
def counts_threads(root):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    module, folder = pypto_mlir.parse("pl.kernel @k() {}"), root.parent
    (folder / "k.o").write_bytes(pypto_mlir.to_object(module))
    (folder / "k.h").write_text(pypto_mlir.to_header(module))
    (folder / "main.c").write_text(COUNTS_THREADS)
    wraps = "-Wl,--wrap=pthread_create,--wrap=sched_getaffinity"
    subprocess.run(["cc", "main.c", "k.o", wraps, "-lm", "-lpthread"], cwd=folder, check=True)
    return folder / "a.out"


def test_a_call_from_c(expected, counts_threads):
    assert subprocess.check_output(counts_threads).split() == [b"%d" % expected] * 2
    chosen = subprocess.check_output(counts_threads, env={"PYPTO_NUM_THREADS": "9"})
    assert chosen.split() == [b"9", b"9"]
