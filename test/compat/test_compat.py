"""IR as release 0.1 wrote it, which every later release must parse and run to the same results.

Add files for new ops, and never change the IR in an old one. A file's `//>` lines are Python: they
launch `kernel` and check it against the models in `reference`, with NumPy's names in scope.
"""

import importlib
import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import pypto_mlir
import reference.pl
import reference.vf
from pypto_mlir import language
from pypto_mlir.dialects import pl, simt, vf

FILES = sorted(Path(__file__).parent.glob("*.mlir"))
MODELS = {
    prefix + module.name: importlib.import_module(f"{package.__name__}.{module.name}")
    for prefix, package in (("", reference.vf), ("tile_", reference.pl))
    for module in pkgutil.iter_modules(package.__path__)
}
"""The modules of `reference`, by the names that the files use."""


def raw(array):
    """Masks are stored as bits."""
    array = np.ascontiguousarray(array).ravel()
    return np.packbits(array, bitorder="little") if array.dtype == bool else array.view(np.uint8)


def table(*arrays, width=256):
    return np.array([np.pad(raw(array), (0, width - raw(array).size)) for array in arrays])


def stored(model, *operands):
    model(memory := np.zeros(512, np.uint8), *operands)
    return memory


def expect(memory, *arrays, ulps=0):
    """The memory starts with the first array's bits, and has the next 256 bytes on."""
    for index, array in enumerate(arrays):
        actual = raw(memory)[256 * index :][: raw(array).size]
        if ulps:
            np.testing.assert_array_max_ulp(actual.view(array.dtype), array.ravel(), ulps)
        else:
            np.testing.assert_array_equal(actual, raw(array))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_stored_file_runs(path):
    text, rng = path.read_text(), np.random.default_rng(0)
    script = "\n".join(line.partition("//> ")[2] for line in text.splitlines())
    assert re.search(r"expect\(|assert ", script)
    # The files make no effort to be free of races.
    kernel = pypto_mlir.compile(
        pypto_mlir.parse(text, str(path)), pipeline=pypto_mlir.Pipeline.host()
    )
    names = {
        "kernel": kernel,
        "rng": rng,
        "floats": lambda *shape: rng.normal(size=shape).astype(np.float32),
        "integers": lambda dtype, *shape: rng.integers(0, 2**32, shape).astype(dtype),
        "flags": lambda: rng.random(256) < 0.6,
        "access": MODELS["memory"],
        "pl": language,
        "ml_dtypes": ml_dtypes,
        "KernelError": pypto_mlir.KernelError,
        "raises": pytest.raises,
    }
    helpers = {item.__name__: item for item in (table, stored, expect, SimpleNamespace)}
    exec(compile(script, path, "exec"), vars(np) | MODELS | names | helpers)


def test_the_files_hold_every_op():
    used = {
        name
        for path in FILES
        for name in re.findall(r"^[^/!\n]*?\b((?:vf|pl|simt)\.\w+)", path.read_text(), re.M)
    }
    assert {
        op.name for op in (*vf.VF.operations, *pl.PL.operations, *simt.SIMT.operations)
    } - used == set()
