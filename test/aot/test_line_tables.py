"""Line tables: in LLVM IR, in assembly, and in an object under a debugger."""

import re
import shutil
import subprocess
import sys

import pytest

import pypto_mlir
from pypto_mlir.lowering.backend.breakpoints import with_breakpoints_placed
from pypto_mlir.lowering.backend.llvm_tools import _run_llvm_tool

HELPERS = """\
import pypto_pro.language as pl


def fetch(tile, x, row):
    pl.load(tile, x, [row, 0])  # helper
"""
KERNEL = """\
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf
from 助手 import fetch

Rows = pl.Tensor[[pl.DYNAMIC, 1024], pl.DT_FP32]


@pl.vector_function
def exponentials(src, dst):
    everything = vf.create_mask(dtype=pl.DT_FP32)
    for column in pl.range(0, 1024, 64):
        x = vf.load_align(src, [0, column])
        largest = vf.full(vf.reduce_max(x, everything), everything)
        y = vf.exp_sub(x, largest, everything)  # exp
        vf.store_align(dst, y, everything, [0, column])


@pl.jit
def rows(x: Rows, y: Rows):
    tile = pl.TileType(shape=[1, 1024], dtype=pl.DT_FP32)
    inputs = pl.make_tile_group(type=tile, addrs=0, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=tile, addrs=0x10000, mutex_ids=[2, 3])
    with pl.section_vector():
        for row in pl.range(x.shape[0]):
            src, dst = inputs.next(), outputs.next()
            fetch(src, x, row)  # fetch
            exponentials(src, dst)  # call
            pl.store(y, dst, [row, 0])  # store
        pl.printf("%d rows\\n", x.shape[0])  # print
"""
MAIN = """\
#include "rows.h"
static float x[3][1024], y[3][1024];
int main(void) { return rows(1, x[0], 3, y[0], 3) || y[2][1023] != 1; }
"""
FOLDER, FILE = "a \"b\" 'c'", "核 kernel.py"
IR = """\
pl.kernel @k(%x: !pl.tensor<1x64xf32>) {
  %c0 = arith.constant 0 : i64
  %t = pl.make_tile addr(0) : !pl.tile<1x64xf32, vec>
  pl.load %t, %x[%c0, %c0]
  pl.store %t, %x[%c0, %c0] LOCATION
}
"""

needs_c = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)
needs_gdb = pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")


def line_of(comment, text=KERNEL):
    return text[: text.index(f"# {comment}\n")].count("\n") + 1


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with the kernel's source, and the program `main` that calls it."""
    (folder := tmp_path_factory.mktemp("lines") / FOLDER).mkdir()
    for name, text in {FILE: KERNEL, "助手.py": HELPERS, "main.c": MAIN}.items():
        (folder / name).write_text(text, "utf-8")
    translate = f"{sys.executable.rpartition('/')[0]}/pypto-translate"
    run(translate, FILE, "--emit=object", "-o", "rows.o", cwd=folder)
    run(translate, FILE, "--emit=header", "-o", "rows.h", cwd=folder)
    run("cc", "main.c", "rows.o", "-lm", "-lpthread", "-o", "main", cwd=folder)
    assert run("./main", cwd=folder) == "=> Vec 0\n3 rows\n"
    return folder


def call_stacks(object_file):
    """The (file, line) frames of each row of an object's line table, innermost first."""
    table = _run_llvm_tool("llvm-dwarfdump", "--debug-line", str(object_file)).decode()
    addresses = "\n".join(re.findall(r"(?m)^0x[0-9a-f]{16}", table))
    flags = (f"--obj={object_file}", "--no-debuginfod", "--functions=none")
    text = _run_llvm_tool("llvm-symbolizer", *flags, data=addresses.encode()).decode()
    stacks = (re.findall(r"(?m)^(.+):(\d+):\d+$", entry) for entry in text.split("\n\n"))
    return {tuple((file, int(line)) for file, line in stack) for stack in stacks}


@needs_c
def test_an_object_maps_its_code_to_the_lines_of_both_files(folder):
    stacks, kernel = call_stacks(folder / "rows.o"), str(folder / FILE)
    for comment in ("exp", "call", "store", "print"):
        assert ((kernel, line_of(comment)),) in stacks
    helper = (str(folder / "助手.py"), line_of("helper", HELPERS))
    assert (helper, (kernel, line_of("fetch"))) in stacks
    assert max(line for stack in stacks for _, line in stack) == line_of("print")


def gdb(folder, *commands):
    setup = ("-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set charset UTF-8")
    done = subprocess.run(
        ["gdb", *setup, *(f"-ex={command}" for command in commands), folder / "main"],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    if "ptrace" in done.stderr:
        pytest.skip("gdb may not trace processes here")
    return done.stdout


def frames(output):
    return [(file, int(line)) for file, line in re.findall(r"(?m)^#\d.* at (.+):(\d+)$", output)]


@needs_c
@needs_gdb
@pytest.mark.parametrize("stack", [["exp", "call"], ["call"], ["store"], ["print"]], ids=str)
def test_gdb_stops_on_a_line_and_shows_it(folder, stack):
    output = gdb(folder, f"break '{FILE}':{line_of(stack[0])}", "run", "backtrace")
    assert frames(output) == [(FILE, line_of(comment)) for comment in stack]
    assert f"# {stack[0]}\n" in output


@needs_c
@needs_gdb
def test_gdb_stops_in_a_helper_on_every_trip(folder):
    line = line_of("helper", HELPERS)
    output = gdb(folder, f"break 助手.py:{line}", "run", "bt", *["continue"] * 3, "info break")
    assert frames(output) == [(str(folder / "助手.py"), line), (FILE, line_of("fetch"))]
    assert "already hit 3 times" in output


@needs_c
@needs_gdb
def test_a_backtrace_from_the_run_time_library_names_the_line(folder):
    output = gdb(folder, "rbreak ^pypto.library.elementwise\\|^pypto.native.print", "run", "bt")
    assert frames(output) == [(FILE, line_of("print"))], output


def ir_with(location=""):
    return pypto_mlir.parse(IR.replace("LOCATION", location), "k.mlir")


def test_locations_change_no_instruction():
    plain, located = (pypto_mlir.to_assembly(ir_with(), locations=flag) for flag in (False, True))
    assert ".loc" not in plain.replace(".local", "")
    assert re.search(r"\.loc\t1 5 3\b", located)
    instruction = re.compile(r"(?m)^\t[a-z]\w*")
    assert instruction.findall(plain) == instruction.findall(located)


def test_llvm_ir_has_locations_only_on_request():
    assert "!DI" not in pypto_mlir.to_llvm_ir(ir_with())
    text = pypto_mlir.to_llvm_ir(ir_with(), locations=True)
    assert set(re.findall(r"DILocation\(line: (\d+)", text)) <= {"0", "1", "2", "3", "4", "5"}
    assert "DILocation(line: 4, column: 3" in text


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF")
@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ('loc("/other.py":70:1)', [("/other.py", 70)]),
        ('loc(callsite("/a.py":7:1 at callsite("/b.py":8:1 at "/a.py":9:99999)))',
         [("/a.py", 7), ("/b.py", 8), ("/a.py", 9)]),
        ('loc("/a\\0Ab\\00c is_stmt 0":7:1)', [("/a\\nb\\0c is_stmt 0", 7)]),
        ('loc("/far.py":99999999999:99999999999)', [("/far.py", 0)]),
    ],
)  # fmt: skip
def test_explicit_locations(tmp_path, location, expected):
    (tmp_path / "k.o").write_bytes(pypto_mlir.to_object(ir_with(location)))
    assert tuple(expected) in call_stacks(tmp_path / "k.o")


def test_a_module_without_locations_has_no_line_table():
    module = ir_with()
    for op in module.walk():
        op.location = pypto_mlir.parse("").location
    assert "!DI" not in pypto_mlir.to_llvm_ir(module, locations=True)


def test_a_block_above_the_start_of_its_line_is_no_statement():
    rotated_loop = """\
# %bb.0:
	.loc	1 1 1 prologue_end # k.py:1:1
	jmp	.LBB0_2
.LBB0_1:
	.loc	1 3 1 # k.py:3:1
	callq	rarely
	.loc	1 9 1 # h.py:9:1 @[ k.py:3:1 ]
	callq	second_copy
.LBB0_2:
	.loc	1 9 1 # h.py:9:1 @[ k.py:2:1 ]
	callq	first_copy
	.loc	1 3 1 # k.py:3:1
	.loc	1 3 7 is_stmt 0 # k.py:3:7
	jle	.LBB0_1
# %bb.3:
	.loc	1 3 1 is_stmt 1 # k.py:3:1
	retq
	.cfi_endproc
"""
    assert "".join(re.findall(r"is_stmt (\d)", with_breakpoints_placed(rotated_loop))) == "1011101"
