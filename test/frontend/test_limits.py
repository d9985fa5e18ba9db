"""Each documented limit is refused at the user's line, and before the work that it guards."""

import textwrap
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError
from pypto_mlir.frontend import counting, dry_run, kernel, walker
from pypto_mlir.tools import opt, run
from pypto_mlir.tools import translate as translate_tool
from support.kernels import line_of, load

NAMES = {
    "Out": pl.Tensor[[8, pl.DYNAMIC], pl.DT_INT64],
    "I32": pl.DT_INT32,
    "SETTINGS": SimpleNamespace(on=True, sizes={"m": [np.int64(2)]}),
}


def indented(text):
    return textwrap.indent(textwrap.dedent(text).strip(), "    ")


def translate(body, prelude="", **names):
    source = f"{textwrap.dedent(prelude)}\n@pl.jit\ndef main(x: Out):\n{indented(body)}\n"
    loaded = load(source, **NAMES | names, own=(own := ModuleType("own")))
    vars(own).update(vars(loaded))
    return loaded.main.definition.translate()


@pytest.fixture
def work(monkeypatch):
    """The nodes that the frontend has compiled, its count of statements, and the bound on that."""
    work = SimpleNamespace(nodes=0, statements=0, bound=0)
    evaluate, count = walker.Frame.evaluate, kernel.count_statements

    def evaluate_and_note(frame, *arguments):
        work.nodes += 1
        work.statements = frame.emitter.iteration.statements
        return evaluate(frame, *arguments)

    def count_and_note(*arguments):
        work.bound = count(*arguments)

    monkeypatch.setattr(walker.Frame, "evaluate", evaluate_and_note)
    monkeypatch.setattr(kernel, "count_statements", count_and_note)
    return work


def doubling(body, depth, decorator="", leaf="x[0, 0] = n\nreturn n"):
    """Helpers `h0` to `h<depth>`. In the body of each, `H` stands for the one before it."""
    bodies = [leaf, *(body.replace("H", f"h{number}") for number in range(depth))]
    return "".join(
        f"{decorator}\ndef h{number}(x, n=1):\n{indented(text)}\n"
        for number, text in enumerate(bodies)
    )


DOUBLINGS = [
    "H(x, n)\nH(x, n)",
    "H(x, 2 * n)\nH(n=2 * n + 1, x=x)",
    "H(x, x[0, 0])\nH(x)",
    "return H(x, n) + -H(x, n)",
    "x[H(x), 0] = pl.min(H(x), 1)\nreturn 1",
    "own.H(x)\nfunction = own.H\nfunction(x)",
    "results = [H(x, k) for k in range(4) if k % 2]",
    "if n > 0 and SETTINGS.on:\n    H(x, n)\n    H(x, n)\nelse:\n    H(x)",
    "if pl.constexpr(x.shape[0] != 4 * SETTINGS.sizes['m'][0]):\n    return\nH(x)\nH(x)",
    "if x.dtype in (I32, pl.DT_INT64) and n is not None:\n    H(x)\n    H(x)",
    "if x[0, 0] > n:\n    H(x)\nelif x.shape[1]:\n    H(x)",
    "if pl.get_block_idx():\n    return H(x)\nreturn H(x)",
    "return H(x) if x[0, 0] else H(x)",
    "flag = 0\nif x[0, 0]:\n    flag = 1\nif flag:\n    H(x)\nelse:\n    H(x)",
    "for i in pl.range(2):\n    if i:\n        H(x, i)\n        continue\n    H(x)",
    "k = 0\nwhile True:\n    if k > 3:\n        break\n    k += 1\n    H(x)\nH(x)",
    "pair = pl.make_tuple(first=H, on=1)\nif pair.on:\n    pair.first(x)\n    H(x)",
]


@pytest.mark.parametrize("body", DOUBLINGS)
def test_doubling_helpers_are_counted_exactly_and_refused_uncompiled(body, work, monkeypatch):
    translate("h3(x)", doubling(body, 3))
    assert work.bound == work.statements > 16
    monkeypatch.setattr(counting, "MAX_STATEMENTS", 2000)
    work.nodes = 0
    with pytest.raises(CompileError, match="limited to 100000 statements"):
        translate("h40(x)", doubling(body, 40))
    assert work.nodes == 0


def test_the_statement_limit_is_exact(work):
    prelude = "def helper(x):\n" + "    pass\n" * 999
    translate("helper(x)\n" * 100, prelude)
    assert work.statements == 100_000
    work.nodes = 0
    with pytest.raises(CompileError, match="limited to 100000 statements") as caught:
        translate("x[0, 0] = 1\n" + "helper(x)\n" * 100, prelude)
    error = caught.value
    assert (line_of(error), error.position.line, error.position.caller.line) == ("pass", 1000, 1104)
    assert work.nodes == 0


def test_a_vector_function_counts_once_for_each_version(work):
    prelude = doubling("H(x, n)\nH(x, n)", 3, "@pl.vector_function", "y = vf.load_align(x)")
    calls = "h3(t)\nh3(t, 1)\nh3(t, 2)\nh3(t, 2)"
    body = f"t = pl.make_tile(pl.TileType([1, 64], I32), addr=0)\n{calls}"
    translate(f"with pl.section_vector():\n{indented(body)}", prelude)
    assert work.bound == work.statements == 6 + 2 * 22


HUGE = doubling("H(x)\nH(x)", 40)
NEVER_COMPILED = [
    "if SETTINGS.sizes['m'][0] == 3:\n    h40(x)",
    "if 'a'.upper() == 'a':\n    h40(x)",
    "if 'a'.upper() == 'A':\n    return\nh40(x)",
    "if x[0, 0]:\n    return\nelse:\n    return\nh40(x)",
    "y = 0 and h40(x)\ny = 1 or h40(x)\ny = 2 < 1 < h40(x)\ny = h40(x) if [] else 0",
    "y = [h40(x) for k in range(3) if k > 5]",
    "flag = 0\nif x[0, 0]:\n    flag = 0\nif flag:\n    h40(x)",
    "flag = 1\nif x[0, 0]:\n    return\nelse:\n    flag = 0\nif flag:\n    h40(x)",
    "flag = 0\nfor i in pl.range(2):\n    if 0:\n        flag = 1\n    if flag:\n        h40(x)",
    "flag = 1\nwhile True:\n    flag = 0\n    break\nif flag:\n    h40(x)",
    "while 0:\n    h40(x)\nwhile 1:\n    pass\nh40(x)",
    "for i in pl.range(2):\n    break\n    h40(x)",
    "flag: pl.DT_UINT8 = 256\nif flag:\n    h40(x)",
    "if x[0, 0] ** 0 != 1 or x[0, 0] in () or (x[0, 0] and 0) or 0 < x[0, 0] < 1 < 0:\n    h40(x)",
    "if (True & True) is True:\n    h40(x)",
    "k = 0\ny = [k for k in (1, 2)]\nif k:\n    h40(x)",
    "with pl.section_vector():\n    flag = 0\nif flag:\n    h40(x)",
    "y = 0\nwith pl.section_vector():\n    y = 1\nwith pl.section_cube():\n    y = y and h40(x)",
    "x[0, 0] = on_host(40)",
    "if options.on:\n    h40(x)",
]
ON_HOST = """
def on_host(n):
    assert n
    return twice(3) + twice(3)
def twice(n):
    return 2 * n
class Options:
    on = True
    def __getattribute__(self, name):
        return name != "on" and super().__getattribute__(name)
options = Options()
"""


@pytest.mark.parametrize("body", NEVER_COMPILED)
def test_what_is_not_compiled_does_not_count(body, work):
    translate(body, HUGE + ON_HOST)
    assert 0 < work.bound <= work.statements


def test_counting_runs_no_host_code():
    numbers = iter(range(5))
    translate("x[0, 0] = next(numbers) + take()", numbers=numbers, take=lambda: next(numbers))
    assert next(numbers) == 2


def test_a_dry_run_refuses_what_only_the_frontend_can_decide(work):
    body = "if sorted([n, 0])[1] > 0:\n    H(x, n)\n    H(x, n)"
    with pytest.raises(CompileError, match="100000 statements") as refusal:
        translate("h20(x)", doubling(body, 20))
    assert line_of(refusal.value).startswith("h")
    assert work.bound < 10
    assert work.nodes < 30_000


def test_a_dry_run_counts_what_the_translation_does(work, monkeypatch):
    prelude = doubling("x[0, 0] = 1", 0, "@pl.vector_function", "pass").replace("h0", "function")
    prelude += doubling("H(x, n)\nH(x, 1 - n)", 5, leaf="function(n)\nif n:\n    x[0, 0] = n")
    translate("h5(x)", prelude)
    monkeypatch.setattr(dry_run, "_STARTS_AT", 3)
    for module in (dry_run, walker):
        monkeypatch.setattr(module, "MAX_STATEMENTS", work.statements)
    translate("h5(x)", prelude)


def test_the_frontend_refuses_what_the_count_cannot_see(monkeypatch, work):
    monkeypatch.setattr(walker, "MAX_STATEMENTS", 50)
    with pytest.raises(CompileError, match="statements, helpers included"):
        translate("if 'a'.upper():\n    h40(x)", HUGE)
    assert work.bound == 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y = [x[0, 0] + i for i in range(257) for j in range(256)]", "limited to 65536 items"),
        ("y = [0 for i in range(10**30) if 0]", "limited to 65536 items"),
        ("y = [0 for i in range(9) for j in range(65536) if 0]", "limited to 524288 steps"),
        ("y = [[0 for i in range(65536)] for j in range(9)]", "limited to 524288 steps"),
    ],
)
def test_a_comprehension_is_refused_uncompiled(statement, message, work):
    with pytest.raises(CompileError, match=message) as caught:
        translate(statement)
    assert (line_of(caught.value), work.nodes) == (statement, 0)


def test_steps_are_limited_for_each_comprehension_however_it_is_written(monkeypatch):
    monkeypatch.setattr(counting.sizes, "MAX_COMPREHENSION_STEPS", 110)
    statement = "y = [0 for i in sorted(range(10)) for j in range({}) if 0]\n"
    translate(statement.format(10) * 2)
    with pytest.raises(CompileError, match="limited to 110 steps"):
        translate(statement.format(11))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = [0] * 65536\ny = y + [0]", "limited to 65536 items"),
        ("y = 'ab' * 10**10", "limited to 65536 items"),
        ("for i in pl.range(2):\n    if [0] * 99999999999999: pass", "limited to 65536 items"),
        ("y = [[0] * 65536] * 65536", "limited to 4194304 items"),
        ("y = 0\n" + "y = (y, y)\n" * 22, "limited to 4194304 items"),
        ("y = 0\n" + "y = pl.make_tuple(a=y, b=y, c=[y] * 256)\n" * 3, "limited to 4194304 items"),
        ("y = 10**10**10", "this power is out of range"),
        ("y = x[0, 0] ** BIG", "this exponent is out of range"),
        ("y = 3\n" + "y = y * y\n" * 12, "integers have 64 bits"),
        ("pl.printf('%257d', 1)", "use at most 256"),
        ("pl.printf('%.257f', 1.0)", "use at most 256"),
        ("y = pl.struct_array(32769, 'S', a=1)", "limited to 262144 bytes"),
        ("y = pl.make_tensor(x, [1] * 33)", "at most 32 axes"),
        ("y = pl.make_tile_group(type=pl.TileType([1, 8], I32), addrs=0, depth=8193)", "to 8192"),
    ],
    ids=lambda text: text.splitlines()[-1],
)
def test_a_size_is_refused_at_its_line(body, message):
    with pytest.raises(CompileError, match=message) as caught:
        translate(body, BIG=1 << 10**6)
    assert line_of(caught.value) == body.splitlines()[-1].strip()


def test_repeating_nothing_gives_nothing():
    translate("y = pl.make_tensor(x, [1] + [] * 10**30 + [1] * -(10**30))")


@pytest.mark.parametrize(
    ("tool", "name", "mebibytes"), [(opt, "big.mlir", 32), (run, "big.asc", 16)]
)
def test_a_file_s_size_is_limited(tmp_path, capsys, tool, name, mebibytes):
    (path := tmp_path / name).write_bytes(b" " * ((mebibytes << 20) + 1))
    assert tool.main([str(path)]) == 1
    error = capsys.readouterr().err
    assert error.startswith(f"{path}:1:1: error: ")
    assert f"limited to {mebibytes} MiB" in error


def test_the_size_of_ir_text_is_limited():
    with pytest.raises(CompileError, match=r"big:1:1: error: IR is limited to 33554432"):
        pypto_mlir.parse(" " * ((32 << 20) + 1), "big")


def test_ir_that_is_too_long_to_read_again_is_written_with_a_warning(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(translate_tool, "MAX_IR_CHARACTERS", 10)
    (path := tmp_path / "k.mlir").write_text("pl.kernel @k() {}")
    assert translate_tool.main([str(path)]) == 0
    out, err = capsys.readouterr()
    assert "pl.kernel @k" in out
    assert "warning: this IR is over" in err
