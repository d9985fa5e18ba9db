"""Compiling for a named CPU, and skipping what this host cannot run."""

import pytest

from pypto_mlir.lowering.target import HOST, host_is_x86, missing_features

AVX512, GFNI = "x86-64-v4", "icelake-server"
"""CPUs with vector paths of their own. The second also compresses bytes."""
needs_x86 = pytest.mark.skipif(not host_is_x86(), reason="names an x86 CPU")


def skip_unless_x86(cpu):
    if cpu != HOST and not host_is_x86():
        pytest.skip("names an x86 CPU")


def skip_unless_runnable(cpu):
    if cpu != HOST and (missing := missing_features(cpu)):
        pytest.skip(f"compiled for {cpu} but not run: this CPU lacks {', '.join(sorted(missing))}")


def compiled_with(kernel, **options):
    """A function that launches `kernel` as compiled by `host-pipeline` with these options.

    Naming an x86 `cpu` skips the test on other machines. Code for one whose features this host
    lacks is still compiled to machine code, and launching it skips the test.
    """
    from pypto_mlir.lowering.pipeline import HostPipelinePass
    from pypto_mlir.runtime.launch.executable import Executable

    skip_unless_x86(cpu := options.get("cpu", HOST))
    module, op, _ = kernel.definition.translate()
    executable = Executable(module, op, HostPipelinePass(**options))

    def launch(*arguments):
        skip_unless_runnable(cpu)
        executable.launch(arguments)

    return launch
