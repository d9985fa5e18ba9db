"""A launch from Python and a call from C say the same, whatever the numbers of the sites."""

import ctypes
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import Diagnostic, Report
from pypto_mlir.lowering import abi, driver
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.emit.context import ModuleContext

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)

KERNELS = runpy.run_path(str(Path(__file__).with_name("kernels.py")))
OK, FAULT = 0, 2


def sparse(number):
    """Large, far apart, and in the opposite order."""
    return (1 << 62) - number * 1_000_003


@pytest.fixture(scope="module")
def patch(tmp_path_factory):
    """Renumbers every site, in the code and in the table of sites."""
    site_number, sites_of = ModuleContext.site_number, driver.sites_of

    def sparse_sites(module):
        return {sparse(number): site for number, site in sites_of(module).items()}

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYPTO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYPTO_NUM_THREADS", "3")
        patch.setenv("PYPTO_CHECK", "0")
        patch.setattr(ModuleContext, "site_number", lambda *given: sparse(site_number(*given)))
        patch.setattr(driver, "sites_of", sparse_sites)
        patch.setattr(libc, "sites_of", sparse_sites)
        yield


class Hosts:
    """One kernel, compiled for Python and into a shared library."""

    def __init__(self, name, folder):
        module = pypto_mlir.translate(KERNELS[name])
        self.kernel = pypto_mlir.compile(module)
        (folder / "k.o").write_bytes(pypto_mlir.to_object(module, symbol="k"))
        command = ["cc", "-shared", "k.o", "-lm", "-lpthread", "-ok.so"]
        subprocess.run(command, cwd=folder, check=True)
        self.library = ctypes.CDLL(folder / "k.so")
        self.library.k_error.restype = ctypes.c_char_p

    def call(self, *arguments):
        """The status of a call from C."""
        words = []
        for argument in arguments:
            is_array = isinstance(argument, np.ndarray)
            words += [argument.ctypes.data, *argument.shape] if is_array else [argument]
        return self.library.k(*map(ctypes.c_int64, words))

    def error_from_c(self, *arguments):
        assert self.call(*arguments) != OK
        return self.library.k_error().decode().splitlines()

    def error_from_python(self, blocks, *arguments):
        """Its lines, without the quoted source that an object does not have."""
        with pytest.raises(Diagnostic) as caught:
            self.kernel[blocks](*arguments)
        first, *rest = caught.value.report(quote=False).splitlines()
        return [first, *(line for line in rest if re.match(r"\S+:\d+:\d+: note: ", line))]


@pytest.fixture(scope="module")
def hosts(patch, tmp_path_factory):
    names = ("free", "ping_pong", "greet")
    return {name: Hosts(name, tmp_path_factory.mktemp(name)) for name in names}


@pytest.mark.parametrize(
    ("name", "blocks", "size", "scalars", "expected"),
    [
        ("free", 0, 8, [9], "error: block_dim must be a positive integer, not 0"),
        ("free", 1, 0, [9], "argument 'out' has shape [0], but every extent must be positive"),
        ("free", 1, 8, [0], "division by zero"),
        ("free", 8, 8, [3], "division by zero (block 3)"),
        ("ping_pong", 1, 3, [3, 2], "waits for event 7 (INTRA_BLOCK), and so do 1 more"),
        ("ping_pong", 2, 6, [2, 3], "cube core 0 waits for event 0 (INTRA_BLOCK)"),
    ],
)
def test_an_error_is_worded_alike(hosts, name, blocks, size, scalars, expected):
    arguments = (blocks, np.zeros(size, np.int64), *scalars)
    lines = hosts[name].error_from_python(*arguments)
    assert hosts[name].error_from_c(*arguments) == lines
    assert any(line.endswith(expected) for line in lines)


def test_a_bad_thread_count_is_worded_alike(hosts, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "-2")
    arguments = (2, np.zeros(8, np.int64), 9)
    expected = ["PYPTO_NUM_THREADS must be a positive integer, not '-2'"]
    assert hosts["free"].error_from_python(*arguments) == expected
    assert hosts["free"].error_from_c(*arguments) == expected


def test_a_warning_is_worded_alike(hosts, capfd):
    out = np.zeros(2, np.int64)
    (warning,) = hosts["free"].kernel[5](out, 9).warnings
    assert hosts["free"].call(5, out, 9) == OK
    assert capfd.readouterr().err == f"{warning}\n"
    assert warning.message.endswith(" (block 2)")


def test_output_is_worded_alike(hosts, capfd):
    expected = "=> Cube 0\nc10\n=> Vec 0\nv0!\n=> Vec 1\nv1!\n"
    assert hosts["greet"].kernel(10) == Report(output=expected)
    assert hosts["greet"].call(1, 10) == OK
    assert capfd.readouterr().out == expected


@pytest.mark.usefixtures("patch")
def test_vector_functions_and_threads_print_alike(tmp_path, capfd):
    hosts, out = Hosts("chatter", tmp_path), np.arange(4)
    expected = hosts.kernel[3](out, 2).output
    speakers = re.findall(r"=> (?:Block 2, thread (\d+)|Vec 2)", expected)
    assert speakers == ["0", "20", "33", "40", "1", "21", "33", "41", "", "0"]
    assert hosts.call(3, out, 2) == OK
    assert capfd.readouterr().out == expected


@pytest.mark.usefixtures("patch")
def test_blocks_that_poll_wait_for_each_other_in_an_object(tmp_path):
    cells = np.zeros(9, np.int64)
    assert Hosts("take_turns", tmp_path).call(6, cells) == OK
    assert (cells[0], cells[8]) == (6, 543210)


@pytest.mark.usefixtures("patch")
def test_blocks_that_run_ahead_in_an_object(tmp_path):
    hosts, ring = Hosts("rotate", tmp_path), np.arange(9)
    for _ in range(20):
        assert hosts.call(9, ring) == OK
    assert ring.tolist() == np.roll(np.arange(9), -20).tolist()


@dataclass(frozen=True)
class Unknown(abi.Description, kind="unknown to objects"):
    pass


def test_an_object_skips_the_kinds_of_site_that_it_does_not_know(
    patch, monkeypatch, tmp_path_factory, capfd
):
    sites_of = libc.sites_of

    def all_but_the_cube_s_print_unknown(module):
        return {
            number: site
            if getattr(site.description, "on_cube", False)
            else abi.Site(Unknown(), site.position)
            for number, site in sites_of(module).items()
        }

    monkeypatch.setattr(libc, "sites_of", all_but_the_cube_s_print_unknown)
    greet, free = (Hosts(name, tmp_path_factory.mktemp(name)) for name in ("greet", "free"))
    out = np.zeros(2, np.int64)
    assert greet.call(1, 10) == free.call(5, out, 9) == OK
    assert tuple(capfd.readouterr()) == ("=> Cube 0\nc10", "")
    assert free.call(1, out, 0) == FAULT
    assert free.library.k_error().startswith(b"the kernel has stopped")
