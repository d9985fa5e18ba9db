"""`pypto-opt` among MLIR's tools: plugins, nested pipelines, options and instrumentation."""

import re
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
from xdsl.passes import ModulePass

import pypto_mlir
from pypto_mlir import CompileError, Pipeline
from pypto_mlir.lowering.pass_manager import execution, registry
from pypto_mlir.lowering.pipeline import PASSES
from pypto_mlir.passes.vf.shifts import LegalizeShiftsPass
from pypto_mlir.tools import opt
from support.paths import TESTS

KERNEL = """\
pl.kernel @k(%x: !pl.tensor<4xi64>, %n: i64) {
  %a = arith.addi %n, %n : i64
  pl.setval %x[%n], %a
}
"""
PLUGIN = '''\
import warnings
from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IntAttr, UnitAttr, i32, i64
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, result_def
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.exceptions import PassFailedException

from pypto_mlir import CompileError, KernelWarning
from pypto_mlir.dialects.locations import position_of


@irdl_op_definition
class Odd(IRDLOperation):
    name = "toy.odd"

    def verify_(self):
        if "loud" in self.attributes:
            KernelWarning("this is odd", position_of(self)).issue()


@irdl_op_definition
class Lossy(IRDLOperation):
    """Its custom form drops its attributes, and always reads an i64."""

    name = "toy.lossy"
    result = result_def()

    def print(self, printer):
        printer.print_string(" ?" if "garbled" in self.attributes else "")
        assert "crash" not in self.attributes

    @classmethod
    def parse(cls, parser):
        return cls.create(result_types=[i64])


def sum_in(module):
    return next(op for op in module.walk() if isinstance(op, arith.AddiOp))


def use_too_early(module):
    (op := sum_in(module)).detach()
    module.body.block.first_op.body.block.add_op(op)


def refuse(module):
    kernel = position_of(module.body.block.first_op)
    notes = ["note: a plain note", kernel.describe("note", "in this kernel")]
    raise CompileError("no sums", position_of(sum_in(module)), notes)


def mark(module):
    for op in module.ops:
        op.attributes["among"] = IntAttr(len(module.ops))


ACTIONS = {
    "toy-mark": mark,
    "toy-declare": lambda m: m.body.block.add_op(func.FuncOp.external("f", [], [])),
    "toy-warn": lambda m: KernelWarning("a sum", position_of(sum_in(m))).issue(),
    "toy-warn-nowhere": lambda m: warnings.warn("somewhere", KernelWarning),
    "toy-warn-python": lambda m: warnings.warn("of Python's own"),
    "toy-refuse": refuse,
    "toy-crash": lambda m: {}["key"],
    "toy-blame": lambda m: sum_in(m).emit_error("too big", PassFailedException("no luck")),
    "toy-break": use_too_early,
}


def pass_for(action_name):
    class Toy(ModulePass):
        name = action_name

        def apply(self, ctx, op):
            ACTIONS[self.name](op)

    return lambda: Toy


def absent():
    import toy_absent


UNIVERSE = Universe(
    all_dialects={"toy": lambda: Dialect("toy", [Odd, Lossy]), "absent": absent, "three": int},
    all_passes={name: pass_for(name) for name in ACTIONS}
    | {"toy-absent": absent, "toy-three": lambda: 3, "dce": absent},
)
'''


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """A function that installs a plugin for this test."""

    def install(name, source):
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[xdsl.universe]\n{name} = {name}:UNIVERSE\n")
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, name, raising=False)
        registry.plugins.cache_clear()

    monkeypatch.chdir(tmp_path)
    install("toy", PLUGIN)
    yield install
    registry.plugins.cache_clear()


@pytest.fixture
def call(capfd):
    def call(*arguments, text=KERNEL):
        Path("in.mlir").write_text(text)
        with warnings.catch_warnings(action="default"):
            try:
                status = opt.main([*arguments, "in.mlir"])
            except SystemExit as exit_:
                status = exit_.code
        return status, *capfd.readouterr()

    return call


def error_of(result):
    status, _, err = result
    assert status == 1
    return err


# Plugins


@pytest.mark.parametrize("flags", [["--toy-mark"], ["-toy-mark"], ["-p", "cse,toy-mark"]])
def test_a_plugin_s_pass_runs(call, flags):
    status, out, _ = call(*flags)
    assert (status, "among = #builtin.int<1>" in out) == (0, True)


def test_the_api_finds_external_passes():
    module = pypto_mlir.transform(pypto_mlir.parse(KERNEL), Pipeline.parse("cse,toy-mark"))
    assert "among" in module.body.block.first_op.attributes
    assert type(Pipeline.parse("canonicalize").passes[0]).__module__.startswith("xdsl.")


def test_a_plugin_s_dialect_parses_and_is_listed(call):
    text = 'func.func private @f(memref<4xf32>, !smt.bool)\n"toy.odd"() : () -> ()'
    status, out, _ = call(text=text)
    assert (status, "toy.odd" in out, "!smt.bool" in out) == (0, True, True)
    label, listed = call("--show-dialects")[1].split(": ")
    assert label == "Available Dialects"
    assert {"pl", "vf", "check", "arith", "memref", "toy"} <= set(listed.strip().split(","))
    assert {"--toy-mark", "--cse"} <= set(call("--help")[1].split())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--toy-crash", "pypto-opt: error: the pass 'toy-crash' failed: KeyError: 'key'\n"),
        ("--toy-blame", "(?s)in.mlir:2:3: error: the pass 'toy-blame' failed: .*no luck.*too big"),
        ("--toy-break", "(?s)in.mlir:3:3: error: operand .*the pass 'toy-break' made this IR"),
        ("--toy-absent", "the plugin 'toy' failed to load the pass 'toy-absent': ModuleNotFound"),
        ("--toy-three", "the pass 'toy-three' is 3, not a subclass"),
        ("--dce", "the plugins 'toy' and 'xdsl' each register the pass 'dce'"),
        ("--toy-mar", "did you mean '--toy-mark'"),
    ],
)
def test_a_faulty_pass_gives_an_error(call, flag, message):
    assert re.search(message, error_of(call(flag)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"absent.x"() : () -> ()', "1:1: error: the plugin 'toy' failed to load the dialect"),
        ('"three.x"() : () -> ()', "1:1: error: the factory of the dialect 'three' gives no"),
        ('"toy.lossy"() {crash} : () -> i64', "1:1: error: the printer of 'toy.lossy' failed"),
    ],
)
def test_a_faulty_dialect_gives_an_error(call, text, message):
    assert message in error_of(call(text=text))


@pytest.mark.parametrize(
    ("source", "reason"),
    [("1 / 0", "ZeroDivisionError"), ("UNIVERSE = 3", "TypeError: expected xDSL's Universe")],
)
def test_a_broken_plugin_is_named_only_where_it_may_matter(call, install, source, reason):
    install("broken", source)
    failure = f"the plugin 'broken' failed to load: {reason}"
    assert call("--vf-canonicalize", "--cse", "--toy-mark")[::2] == (0, "")
    assert failure in error_of(call("-p", "its-pass"))
    assert failure in error_of(call("--its-pass"))
    assert failure in error_of(call(text='"its.op"() : () -> ()'))
    assert failure in call("--help")[1]
    assert failure in call("--show-dialects")[2]


@pytest.mark.parametrize(
    ("flag", "loaded"), [("--host-pipeline", "[]"), ("--help", "['toy']")], ids=["ours", "help"]
)
def test_nothing_is_loaded_before_it_is_needed(flag, loaded):
    Path("in.mlir").write_text(KERNEL)
    code = f"""
import atexit, sys
from pypto_mlir.tools import opt
late = ("toy", "xdsl.transforms.canonicalize", "xdsl.dialects.riscv")
atexit.register(lambda: print([name for name in late if name in sys.modules]))
opt.main(["in.mlir", "{flag}"])
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.splitlines()[-1] == loaded


# Pipelines


def test_an_anchored_pass_sees_only_its_op(call):
    status, out, _ = call("-p", "pl.kernel(toy-mark)", text=KERNEL + "func.func private @f()")
    assert (status, re.findall(r"among = \S+<(\d)>", out)) == (0, ["1"])


def test_an_anchored_pass_may_add_nothing_to_the_module(call):
    message = "the pass 'toy-declare' needs the whole module; take it out of 'pl.kernel(...)'"
    assert f"in.mlir:1:1: error: {message}" in error_of(call("-p", "any(any(toy-declare))"))


@pytest.mark.parametrize("name", ["pl-control", "vf-arithmetic", "vf-memory"])
def test_function_passes_give_the_same_ir_one_function_at_a_time(name):
    module = pypto_mlir.parse((TESTS / f"compat/{name}.mlir").read_text())
    names = Pipeline.host().names[:-1]
    assert set(execution.FUNCTION_PASSES) <= set(names)
    nested = [f"any({name})" if name in execution.FUNCTION_PASSES else name for name in names]
    whole, apart = (
        pypto_mlir.to_text(pypto_mlir.transform(module, Pipeline.parse(text)), locations=True)
        for text in (",".join(names), f"builtin.module({','.join(nested)})")
    )
    assert whole == apart


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", []),
        ("builtin.module( )", []),
        (" builtin.module (\n\tcse { } ,\n\tpl.kernel ( licm , cse )\n)\n", ["cse", "licm", "cse"]),
        ("any(" * 32 + "cse" + ")" * 32, ["cse"]),
    ],
)
def test_the_layout_of_a_pipeline_is_free(text, names):
    assert Pipeline.parse(text).names == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("builtin.module(cse", r"expected ',' or '\)' at the end"),
        ("cse)", r"expected ',' at '\)'"),
        ("cse licm", "expected ',' at 'licm'"),
        ("cse,,licm", "expected the name of a pass at ',licm'"),
        ("any(" * 100_000, r"any\(\.\.\.': pipelines may nest at most 32 deep$"),
        ("cse{fast}", "the pass 'cse' has no option 'fast'; it has none"),
        ("host-pipeline{chek}", "did you mean 'check'"),
        ("host-pipeline{optimize=2}", "the option 'optimize' takes true or false, not '2'"),
        ("host-pipeline{optimize=0,check}", "separate options with spaces"),
        ("host-pipeline{check,optimize=0}", "separate options with spaces"),
        ("host-pipeline{cpu}", "the option 'cpu' needs a value of type str"),
        ('host-pipeline{cpu="host}', "expected a value at '\"host}'"),
        ("stencil-unroll", 'requires argument "unroll_factor"'),
        ("pl.kernel(host-pipeline)", "the pass 'host-pipeline' needs the whole module"),
        ("builtin.module(any(check-races))", r"needs the whole module; take it out of 'any\("),
        (["cse"], "must be a str, not list"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_pipeline_is_refused(text, message):
    with pytest.raises(CompileError, match=message):
        Pipeline.parse(text)


@dataclass(frozen=True)
class Options(ModulePass):
    name = "options"

    flag: bool = False
    maybe: bool | None = None
    count: int = 0
    scale: float = 0.0
    text: str = "-"
    word_list: tuple[str, ...] = ("-",)
    sizes: tuple[int, ...] | None = None

    def apply(self, ctx, op): ...


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("flag maybe", {"flag": True, "maybe": True}),
        ("flag=1 maybe=0", {"flag": True, "maybe": False}),
        ("flag=TRUE maybe=False", {"flag": True, "maybe": False}),
        ("count=1 scale=2", {"count": 1, "scale": 2.0}),
        ("count=-3 scale=1e-3", {"count": -3, "scale": 0.001}),
        ("text=races,extents flag", {"text": "races,extents", "flag": True}),
        ("text=007", {"text": "007"}),
        ("text=true", {"text": "true"}),
        ("text= flag", {"text": "", "flag": True}),
        (r'text="a} (b, \"c\""', {"text": 'a} (b, "c"'}),
        ("text='a b'", {"text": "a b"}),
        ("word-list=races, extents", {"word_list": ("races", "extents")}),
        ("word_list={a,1} count=2", {"word_list": ("a", "1"), "count": 2}),
        ("word-list=one", {"word_list": ("one",)}),
        ("word-list=", {"word_list": ()}),
        ("sizes=4,8", {"sizes": (4, 8)}),
    ],
)
def test_an_option_is_read_by_its_type(monkeypatch, text, expected):
    monkeypatch.setitem(PASSES, "options", Options)
    parsed, _ = Pipeline.parse(f"options{{{text}}},cse").passes
    assert repr(parsed) == repr(Options(**expected))


@pytest.mark.parametrize("text", ["count", "count=true", "count=1.5", "sizes=4,x", "flag="])
def test_an_option_of_the_wrong_type_is_refused(monkeypatch, text):
    monkeypatch.setitem(PASSES, "options", Options)
    with pytest.raises(CompileError, match=f"the option '{text.partition('=')[0]}'"):
        Pipeline.parse(f"options{{{text}}}")


def test_host_refuses_an_unknown_option():
    with pytest.raises(TypeError, match="no option 'optimise'; did you mean 'optimize'"):
        Pipeline.host(optimise=False)


# Instrumentation


def dumps(result):
    status, _, err = result
    assert status == 0
    return re.findall(r"IR Dump (\w+ \S+)", err)


def test_ir_is_printed_around_the_passes_named(call):
    flags = [
        "--host-pipeline=check optimize=0",
        "--mlir-print-ir-after=check-races,host-pipeline",
        "-mlir-print-ir-after=pl-auto-mutex",
        "--mlir-print-ir-before",
        "check-races",
        "--print-ir-before=cse",
    ]
    assert dumps(call(*flags)) == [
        "After pl-auto-mutex",
        "Before check-races",
        "After check-races",
        "After host-pipeline",
    ]
    assert "did you mean 'check-races'?" in error_of(call("--mlir-print-ir-after=cse,check-race"))


def test_the_timing_report_adds_up(call):
    status, out, err = call("--cse", "--host-pipeline", "--mlir-timing", "--mlir-disable-threading")
    assert (status, "report" in out, "... Execution time report ..." in err) == (0, False, True)
    rows = [(name, float(share)) for share, name in re.findall(r"\( *([\d.]+)%\)  (.*)", err)]
    members = [f"  {name}" for name in Pipeline.host().names]
    expected = ["Parser", "cse", "host-pipeline", *members, "Output", "Rest", "Total"]
    assert [name for name, _ in rows] == expected
    assert sum(share for name, share in rows[:-1] if name[0] != " ") == pytest.approx(100, abs=0.5)


def test_the_ir_that_a_pass_has_broken_is_dumped(call):
    status, _, err = call("--toy-break", "--mlir-print-ir-after-all")
    assert status == 1
    assert re.search(r'(?s)IR Dump After toy-break Failed.*"pl.setval".*"arith.addi".*error: ', err)


@pytest.mark.parametrize("flags", [[], ["--verify-each"], ["-verify-each=true"]])
def test_each_of_our_own_passes_is_verified(call, monkeypatch, flags):
    registry.plugins()
    monkeypatch.setattr(
        LegalizeShiftsPass, "apply", lambda _, ctx, op: sys.modules["toy"].use_too_early(op)
    )
    err = error_of(call("--host-pipeline", *flags))
    assert "the pass 'vf-legalize-shifts' made this IR" in err


@pytest.mark.parametrize("flag", ["--verify-each=0", "--verify-each=false"])
def test_unverified_invalid_ir_is_printed_in_the_generic_form(call, flag):
    status, out, _ = call("--toy-break", flag)
    assert (status, out.index('"pl.setval"') < out.index('"arith.addi"')) == (0, True)


def test_a_switch_refuses_other_values(call):
    assert "--verify-each takes true or false, not '2'" in error_of(call("--verify-each=2"))


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("() {a = 1} : () -> i64", "2:1: error: the custom form of 'toy.lossy' .* the attributes"),
        ("() : () -> i32", "does not round-trip: it changes the result types"),
        ("() {garbled} : () -> i64", r"(?s)custom form does not round-trip: .*toy.lossy \?"),
    ],
)
def test_a_lossy_printer_fails_the_round_trip(call, op, message):
    assert call(text=f'\n%0 = "toy.lossy"{op}')[0] == 0
    assert re.search(message, error_of(call("--verify-roundtrip", text=f'\n%0 = "toy.lossy"{op}')))


# Expected diagnostics


def expecting(*comments):
    """The kernel, with comments above its sum, which is one line below the kernel's start."""
    first, rest = KERNEL.split("\n", 1)
    return "\n".join([first, *(f"// expected-{comment}" for comment in comments), rest])


ERROR, PLAIN_NOTE = "error @below {{no sums}}", "note @below {{a plain note}}"


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--toy-warn", expecting("warning @+1 {{a sum}}")),
        ("-p=toy-warn,toy-warn", expecting("warning @+1 {{a sum}}")),
        ("-p=toy-warn,toy-warn", expecting(*["warning-re @below {{a {{s.m}}}}"] * 2)),
        ("--toy-warn-nowhere", expecting("warning @unknown {{somewhere}}")),
        ("-p=", '"toy.odd"() {loud} : () -> ()\n// expected-warning @above {{odd}}'),
        ("-p=toy-warn,toy-refuse", expecting("warning @below {{a sum}}", ERROR)),
        ("--toy-refuse", expecting("note @above {{in this kernel}}", ERROR, PLAIN_NOTE)),
        ("--toy-refuse", expecting("note-re @-1 {{in {{.*}} kernel}}", ERROR, PLAIN_NOTE)),
    ],
)
def test_warnings_and_notes_match(call, flag, text):
    assert call(flag, "--verify-diagnostics", text=text)[::2] == (0, "")


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--toy-warn", KERNEL, "in.mlir:2:3: error: unexpected warning: a sum"),
        ("--cse", expecting("warning @+1 {{a sum}}"), 'expected warning "a sum" was not produced'),
        ("--toy-refuse", expecting(ERROR, PLAIN_NOTE), "1:1: error: unexpected note: in this"),
        ("--toy-refuse", expecting(ERROR, "note @below {{in this}}"), "was not produced"),
        ("--toy-refuse", expecting(ERROR, "note @below {{pl.kernel @k}}"), "was not produced"),
    ],
)
def test_other_warnings_and_notes_do_not(call, flag, text, message):
    assert message in error_of(call(flag, "--verify-diagnostics", text=text))


def test_only_expected_allows_other_diagnostics(call):
    flags = ("--toy-warn", "--toy-refuse", "--verify-diagnostics=only-expected")
    assert call(*flags, text=expecting(PLAIN_NOTE))[::2] == (0, "")
    assert "was not produced" in error_of(call(*flags, text=expecting("note @+1 {{other}}")))


def test_a_warning_is_printed_as_a_compiler_prints_it(call):
    status, out, err = call("--toy-warn")
    assert (status, "pl.kernel" in out) == (0, True)
    assert err == "in.mlir:2:3: warning: a sum\n  %a = arith.addi %n, %n : i64\n  ^\n"


def test_python_s_own_warnings_stay_python_s(call):
    with warnings.catch_warnings(record=True) as caught:
        assert call("--toy-warn-python", "--verify-diagnostics")[0] == 0
    assert [str(warning.message) for warning in caught] == ["of Python's own"]
