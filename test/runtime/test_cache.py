"""The disk cache: what is reused, what never is, and what a damaged folder costs."""

import gc
import os
import resource
import stat
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f32

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from pypto_mlir.lowering import libllvm
from pypto_mlir.lowering.backend import mlir, objects
from pypto_mlir.runtime.cache import fingerprint, native_code, store
from pypto_mlir.runtime.cache.entries import Entry, Part
from support.cpus import compiled_with
from support.kernels import line_of


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(path := tmp_path / "缓存 folder"))
    return path


@pytest.fixture
def compilations(monkeypatch):
    made, compile_, engine = [], native_code._compile_in_parts, mlir.NativeModule

    def counted(*arguments):
        made.append(weakref.ref((code := compile_(*arguments)).image.owner))
        return code

    def counted_engine(module):
        made.append(weakref.ref(code := engine(module)))
        return code

    monkeypatch.setattr(native_code, "_compile_in_parts", counted)
    monkeypatch.setattr(mlir, "NativeModule", counted_engine)
    return made


def halve(value, by):
    return value // by


def new_kernel(constant=84, helper=halve):
    @pl.jit
    def kernel(out: pl.Tensor[[1], pl.DT_INT64], by: pl.DT_INT64, at: pl.DT_INT64):
        out[at] = helper(constant, by)

    return kernel


def result(kernel, by=2, at=0):
    kernel(out := np.zeros(1, np.int64), by, at)
    return out[0]


def test_code_registers_no_unwind_tables(folder, monkeypatch):
    """An entry that libgcc keeps after the code is freed crashes a later C++ exception."""
    for check in "01":
        monkeypatch.setenv("PYPTO_CHECK", check)
        assert result(new_kernel()) == 42
    objects = [path.read_bytes() for path in folder.glob("*.kernel")]
    assert len(objects) == 2
    objects += (
        data for path in folder.glob("*.support") if b"result_types" in (data := path.read_bytes())
    )
    assert len(objects) > 2
    assert all(b"text" in data and b"eh_frame" not in data for data in objects)


def test_a_hit_behaves_as_the_compiled_kernel_did(compilations, folder):
    reports = []
    for kernel in (new_kernel(), new_kernel()):
        assert result(kernel) == 42
        with pytest.raises(KernelError, match="division by zero") as fault:
            result(kernel, by=0)
        assert line_of(fault.value) == "return value // by"
        with pytest.warns(KernelWarning) as warned:
            result(kernel, at=1)
        reports.append((str(fault.value), str(warned[0].message)))
    assert reports[0] == reports[1]
    assert len(compilations) == 1
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in folder.iterdir()} == {0o600}


def test_what_shapes_the_code_is_in_the_key(compilations):
    def moved(value, by):
        return value // by

    assert result(new_kernel()) == 42
    assert result(new_kernel(86)) == 43
    assert result(new_kernel(helper=moved)) == 42
    assert result(compiled_with(new_kernel(), optimize=False)) == 42
    assert result(compiled_with(new_kernel(), cpu="x86-64")) == 42
    assert len(compilations) == 5


def test_the_key_keeps_every_bit_of_a_float():
    values = np.array([0, 1 << 31, 0x7FC00000, 0x7FC00001, 0xFFC00000], np.uint32).view(np.float32)
    modules = [ModuleOp([], {"value": FloatAttr(float(value), f32)}) for value in values]
    assert len({fingerprint.key_for("", module) for module in modules}) == len(values)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (fingerprint, "_CODE_AT_IMPORT", b"older"),
        (libllvm, "code_generator", lambda: "another CPU"),
    ],
)
def test_the_key_covers_the_compiler(owner, name, value, monkeypatch):
    usual = fingerprint.key_for("")
    monkeypatch.setattr(fingerprint, "_toolchain", fingerprint._toolchain.__wrapped__)
    assert fingerprint.key_for("") == usual
    monkeypatch.setattr(owner, name, value)
    assert fingerprint.key_for("") != usual


def test_nothing_is_stored_once_the_compiler_has_been_edited(folder, tmp_path, monkeypatch):
    (source := tmp_path / "rules.py").write_text("x = 1")
    fingerprint.key_for("")
    monkeypatch.setattr(fingerprint, "_source_files", lambda: [str(source)])
    monkeypatch.setattr(fingerprint, "_CODE_AT_IMPORT", fingerprint._own_code({}))
    source.write_text("x = 2")
    assert result(new_kernel()) == 42
    assert not folder.exists()


def replace_by_pipe(entry):
    entry.unlink()
    os.mkfifo(entry)


DAMAGE = {
    "empty": lambda entry: entry.write_bytes(b""),
    "truncated": lambda entry: entry.write_bytes(entry.read_bytes()[:-1]),
    "altered": lambda entry: entry.write_bytes(entry.read_bytes().replace(b"_mlir_", b"_mlor_")),
    "not an object": lambda entry: store.store(entry.stem, Entry({}, 0, [Part(b"text")]).encode()),
    "writable by others": lambda entry: entry.chmod(0o666),
    "a pipe": replace_by_pipe,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(damage, compilations, folder):
    result(new_kernel())
    DAMAGE[damage](*folder.glob("*.kernel"))
    assert result(new_kernel()) == result(new_kernel()) == 42
    assert len(compilations) == 2


A, B, C, D = (letter * 64 for letter in "abcd")


def test_an_entry_serves_only_its_own_key(folder):
    store.store(A, b"code")
    (folder / f"{A}.kernel").rename(folder / f"{B}.kernel")
    assert store.load(B) is None


@pytest.mark.parametrize("mode", [0o770, 0o707, None])
def test_a_folder_that_others_could_write_is_not_used(mode, folder, monkeypatch):
    store.store(A, b"code")
    assert store.load(A) == b"code"
    if mode:
        folder.chmod(mode)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    store.store(B, b"code")
    assert store.load(A) is None
    assert os.listdir(folder) == [f"{A}.kernel"]


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file")
    assert result(new_kernel()) == 42
    assert folder.read_text() == "a file"


def test_without_mlir_s_c_library_the_engine_compiles(compilations, folder, monkeypatch):
    monkeypatch.setattr(objects, "library_path", lambda: None)
    assert result(new_kernel()) == result(new_kernel()) == 42
    assert len(compilations) == 2
    assert not folder.exists()


def test_a_failed_write_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        store.store(A, bytes(200))
        value = result(new_kernel())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert value == 42
    assert not os.listdir(folder)


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 3), ("MAX_BYTES", 3500)])
def test_the_entry_unused_for_longest_goes(limit, value, folder, monkeypatch):
    monkeypatch.setattr(store, limit, value)
    folder.mkdir(0o700)
    (folder / "notes.kernel").write_bytes(bytes(9000))
    for key in (A, B, C):
        store.store(key, bytes(1000))
    store.load(A)
    store.store(D, bytes(1000))
    assert sorted(path.stem for path in folder.iterdir()) == [A, C, D, "notes"]


def test_the_default_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("PYPTO_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    store.store(A, b"code")
    assert (tmp_path / "caches" / "pypto-mlir" / f"{A}.kernel").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dropping_a_kernel_frees_its_code(compilations):
    def is_code(address):
        lines = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
        spans = (span.split("-") for span, access, *_ in lines if "x" in access)
        return any(int(start, 16) <= address < int(end, 16) for start, end in spans)

    for _ in ("compiled", "loaded"):
        result(kernel := new_kernel())
        (address,) = (variant.executable._entry_address for variant in kernel._variants.values())
        assert is_code(address)
        del kernel
        gc.collect()
        assert not is_code(address)
    assert len(compilations) == 1


SCRIPT = """
import os, signal, sys
import numpy as np
import pypto_pro.language as pl

@pl.jit
def kernel(out: pl.Tensor[[8], pl.DT_INT64]):
    out[pl.get_block_idx()] = pl.get_block_idx()

signal.signal(signal.SIGUSR1, lambda *_: print("signal"))
kernel[8](out := np.zeros(8, np.int64))
os.kill(os.getpid(), signal.SIGUSR1)
compiler = ("pypto_mlir.lowering.backend.objects", "xdsl.dialects.llvm")
compiler += ("pypto_mlir.lowering.emit.context", "pypto_mlir.passes.pl.cells")
print(out.sum(), sum(name in sys.modules for name in compiler))
"""


def test_processes_share_the_folder_and_a_hit_imports_no_compiler(folder, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)

    def start():
        environment = os.environ | {"PYPTO_NUM_THREADS": "2"}
        command = [sys.executable, script]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)

    outputs = [process.communicate()[0] for process in (start(), start())]
    assert "signal\n28 4\n" in outputs
    assert all(output.startswith("signal\n28 ") for output in outputs)
    assert start().communicate()[0] == "signal\n28 0\n"
    assert len(list(folder.glob("*.kernel"))) == 2  # The pool's is the other.
    assert {path.suffix for path in folder.iterdir()} == {".kernel", ".support"}
