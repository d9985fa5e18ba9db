"""Runs mutated IR, which must give a diagnostic or run safely: no traceback, crash or hang.

python test/fuzz ir FIRST_SEED SECONDS FOLDER_FOR_FAILURES
"""

import math
import mmap
import os
import random
import re
import signal
import time
import traceback
from collections import Counter
from types import SimpleNamespace

import numpy as np

import pypto_mlir
from fuzz.ir_mutants import mutant
from pypto_mlir import CompileError, KernelError, Pipeline
from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.parsing import print_module
from pypto_mlir.errors import CodegenInner, PassInner
from pypto_mlir.lowering.abi.launch import kernels_of
from pypto_mlir.passes.analysis.flow import written_parameters
from reference.formats import numpy_dtype
from support.guard_pages import guarded_pages, protect

SMALL = [0, 0, 1, 1, 2, 5, 32, 64, -1, -32, 257]
HUGE = [4097, 2**31, -(2**63), 2**63 - 1]
MOST_ELEMENTS = 1 << 22
SECONDS_TO_RUN, SECONDS_TO_END = 1, 10
"""Of CPU time."""


def guarded_array(shape, dtype, is_written, rng):
    """Random data that ends, or starts, at a page which nothing may touch."""
    size = math.prod(shape) * dtype.itemsize
    pages = guarded_pages(size)
    data = pages[:size] if rng.random() < 0.3 else pages[pages.size - size :]
    data[:] = np.frombuffer(rng.randbytes(size), np.uint8)
    protect(pages, mmap.PROT_READ | mmap.PROT_WRITE * is_written)
    return data.view(dtype).reshape(shape)


def argument_for(type_, is_written, scalars, rng):
    def scalar(dtype):
        kind = float if dtype.is_float() else bool if dtype is DataType.BOOL else int
        return kind(rng.choice(scalars))

    if isinstance(type_, pl.PtrType):
        return rng.choice([None, guarded_array([256], np.dtype(np.uint8), is_written, rng)])
    if isinstance(type_, pl.StructType):
        return SimpleNamespace(
            **{
                f.name: [scalar(f.dtype)] * f.length if f.length else scalar(f.dtype)
                for f in type_.data.fields
            }
        )
    if not isinstance(type_, pl.TensorType):
        return scalar(scalar_dtype(type_))
    shape = [extent or rng.choice([1, 16, 64]) for extent in type_.shape]
    if math.prod(shape) > MOST_ELEMENTS or type_.dtype.width < 8:
        return None
    return guarded_array(shape, numpy_dtype(type_.dtype), is_written, rng)


def refusal(error, stage):
    if isinstance(error, PassInner | CodegenInner) or error.position is None:
        raise error
    assert str(error)
    return stage


def read(text):
    """The module, if it is valid. Then it must also survive being printed."""
    try:
        module = pypto_mlir.parse(text)
    except CompileError as error:
        refusal(error, "parsing")
        return None
    for generic in (False, True):
        pypto_mlir.parse(print_module(module, generic=generic))
    return module


def run(module, rng):
    """Says how far a valid module got. A loop may be endless, but Ctrl-C must end it."""
    pipeline = Pipeline.host(optimize=rng.random() < 0.8, check=rng.random() < 0.2)
    try:
        if not (kernels := kernels_of(module)):
            pypto_mlir.to_llvm_ir(module, pipeline)
            return "lowered"
        name, op = kernels.popitem()
        kernel = pypto_mlir.compile(module, name, pipeline)
    except CompileError as error:
        return refusal(error, "not runnable: " + re.sub(r"'.*?'|\S*[\d<]\S*", "_", error.message))
    # A counted loop cannot be interrupted, and 2**63 trips are as good as a hang.
    counts = any(inner.name in ("pl.for", "scf.for") for inner in module.walk())
    if counts and re.search(r"constant -?\d{7}", print_module(module)):
        return "lowered"
    scalars = SMALL if counts else SMALL + HUGE
    parameters, written = op.body.block.args, written_parameters(op)
    outcome, handler = "ran", signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_RUN)
        for blocks in (1, 1, 2, 3):
            try:
                kernel[blocks](
                    *(argument_for(p.type, p.index in written, scalars, rng) for p in parameters)
                )
            except (KernelError, CompileError) as error:
                error.report()
                outcome = "faulted" if isinstance(error, KernelError) else "wrong arguments"
    except KeyboardInterrupt:
        outcome = "interrupted"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    return outcome


def run_in_child(module, rng):
    """So that a crash or a hang is an outcome too."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.setitimer(signal.ITIMER_PROF, SECONDS_TO_END)
            os.write(writer, run(module, rng).encode())
        except BaseException:
            os.write(writer, f"FAILED: {traceback.format_exc(-4)}".encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        outcome = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return f"FAILED: {signal.strsignal(-status)}" if status else outcome


def compiled(kernel):
    return pypto_mlir.compile(pypto_mlir.parse(f"pl.kernel @k{kernel}\n}}"))


def main(seed, seconds, folder):
    counts, end = Counter(), time.monotonic() + seconds
    folder.mkdir(parents=True, exist_ok=True)
    compiled("() {")[2]()  # So that no child has to import the compiler.
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    while time.monotonic() < end:
        text = mutant(rng := random.Random(seed))
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_END)
            module = read(text)
            outcome = "refused" if module is None else run_in_child(module, rng)
        except (Exception, KeyboardInterrupt):
            outcome = f"FAILED: {traceback.format_exc(-4)}"
        counts["FAILED" if outcome.startswith("FAILED") else outcome] += 1
        if outcome.startswith("FAILED"):
            notes = "".join(f"// {line}\n" for line in outcome.splitlines())
            (folder / f"{seed}.mlir").write_text(text + "\n" + notes, "utf-8", "replace")
        seed += 1
    for outcome, count in counts.most_common():
        print(f"{count:7} {outcome}")
