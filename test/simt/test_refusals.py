"""What SIMT code may not do is a compile error at its line. `# here` marks that line."""

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError
from support.kernels import NAMES, block, line_of, load, suite
from support.releases import expect_verdicts

ENTRY = '@pl.vector_function(mode="simt", max_threads=64)'
HELPER = '@pl.vector_function(mode="simt")'
PARAMETERS = """\
x: T[[4, 8], I32], f: T[[8], F32], h: T[[8], F16], q: T[[8], I64], n: I32, p: P[F32], \
dynamic: T[[N], F32], eights: T[[8], pl.DT_FP8E5M2]"""
PRELUDE = f"""
{HELPER}
def same(value):
    return value
{ENTRY}
def entry(a):
    pass
@pl.vector_function
def simd(a):
    pass
def plain(a):
    pass
"""


def program(site, definitions="", section="with pl.section_vector()", decorator="pl.jit"):
    body = suite(section, "t = tile([2, 8], I32, Space.Vec)", site)
    main = suite(f"@{decorator}\ndef main({PARAMETERS})", body)
    return load(block(PRELUDE, definitions, main), simt=pl.simt, **NAMES).main


def thread(body, definitions=""):
    names = "x, f, h, q, n, t, eights"
    threads = suite(f"{ENTRY}\ndef threads({names})", "i = simt.linear_thread_idx()", body)
    return program(f"threads[32]({names})", block(definitions, threads))


def expect_refusal(kernel, phrase):
    with pytest.raises(CompileError) as caught:
        pypto_mlir.translate(kernel)
    assert phrase in caught.value.message
    assert line_of(caught.value).endswith("# here")


def test_the_frame_of_these_tests_compiles():
    pypto_mlir.verify(pypto_mlir.translate(thread("x[0, i] = same(t[1, i])")))


@pytest.mark.parametrize(
    "decorator",
    ["pl.vector_function(mode='simt', max_threads={})", "simt.function(max_threads={})"],
)
@pytest.mark.parametrize("limit", ["0", "2049", "-1", "True", "32.0", "'32'"])
def test_max_threads(decorator, limit):
    definition = f"@{decorator.format(limit)}  # here\ndef bad(a): pass"
    pypto_mlir.translate(program("entry[1](x)", definition))
    expect_refusal(program("bad[1](x)", definition), "must be an int in [1, 2048]")


@pytest.mark.parametrize(
    ("parameters", "phrase"),
    [
        ("a=1", "a default value"),
        ("*a", "a * or ** parameter"),
        ("a, **more", "a * or ** parameter"),
        ("a, *, b", "a keyword-only parameter"),
        ("a, /", "a positional-only parameter"),
    ],
)
def test_parameters(parameters, phrase):
    definition = f"def bad({parameters}):  # here\n    pass"
    expect_refusal(program("bad[1](n)", f"{ENTRY}\n{definition}"), phrase)
    expect_refusal(thread("bad(n)", f"{HELPER}\n{definition}"), phrase)


AT_THE_SITE = {
    "same[32](n)": "cannot be launched; give it max_threads",
    "plain[32](n)": "'plain' is no SIMT entry",
    "simd[32](t)": "'simd' is no SIMT entry",
    "main[1, 32](x)": "'main' is no SIMT entry",
    "entry(x)": "launch it, as in entry[64](...)",
    "entry[32]": "write entry[32](...)",
    "same(n)": "can only be called from SIMT code",
    "y = entry[32](x)": "gives no value",
    "entry[()](x)": "one to three thread sizes, not 0",
    "entry[1, 1, 1, 1](x)": "one to three thread sizes, not 4",
    "entry[n](x)": "compile-time int",
    "entry[True](x)": "compile-time int",
    "entry[2, 2.0](x)": "compile-time int",
    "entry[1:2](x)": "compile-time int",
    "entry[4, 0](x)": "each is at least 1",
    "entry[-2, -2](x)": "each is at least 1",
    "entry[5, 13](x)": "starts 65 threads, which exceeds max_threads, 64",
    "entry[1 << 64](x)": "out of range",
    "simt.launch(entry, 32, (x,))": "too many",
    "simt.launch(entry, threads=32)": "missing the required argument 'args'",
    "simt.launch(entry, args=(x,))": "missing the required argument 'threads'",
    "simt.launch(entry=entry, threads=32, args=(x,))": "by position",
    "simt.launch(entry, threads=32, args=(x,), grid=2)": "unknown keyword 'grid'",
    "simt.launch(entry, threads=32, args=[x])": "not a list",
    "simt.launch(entry, threads=32, args=x)": "are a tuple",
    "simt.launch(entry, threads=(1, 1, 1, 1), args=(x,))": "one to three",
    "simt.launch(plain, threads=32, args=(x,))": "no SIMT entry",
    "simt.launch(3, threads=32, args=(x,))": "no SIMT entry",
    "simt.launch(same, threads=32, args=(n,))": "cannot be launched",
    "entry[32]()": "missing a required argument",
    "entry[32](x, x)": "too many",
    "entry[32](b=x)": "wrong arguments",
    "entry[32](p)": "cannot be a pl.Ptr",
    "entry[32]((n, n))": "cannot be a sequence",
    "entry[32](pl.struct('S', a=1))": "cannot be a struct",
    "entry[32](pl.make_tile_group(type=t.type, addrs=0, depth=2))": "cannot be a tile group",
    "entry[32](I32)": "cannot be pl.DT_INT32",
    "entry[32](pl.RoundMode.CAST_RINT)": "cannot be pl.RoundMode",
    "entry[32](None)": "cannot be None",
    "entry[32](*(x,))": "* unpacking",
    "entry[32](**dict(a=1))": "** unpacking",
    "entry[32](dynamic)": "constant extents",
    "entry[32](pl.make_tensor(p, [n]))": "constant extents",
    "entry[32](pl.make_tensor(p, [8], dtype=F4))": "8 bits or more",
    "entry[32](tile([16, 16], F16, Space.Mat))": "in Vec memory",
    "entry[32](tile([16, 16], F16, Space.Vec, pl.NZ))": "the layout ND",
    "simt.thread_idx()": "can only be used in SIMT code",
    "simt.atomic_add(x[0, 0], 1)": "can only be used in SIMT code",
    "simt.syncthread()": "did you mean 'pl.simt.syncthreads'",
}


@pytest.mark.parametrize("line", AT_THE_SITE)
def test_at_the_site_of_a_launch(line):
    expect_refusal(program(f"{line}  # here"), AT_THE_SITE[line])


@pytest.mark.parametrize("section", ["if True", "with pl.section_cube()"])
def test_a_launch_outside_a_vector_section(section):
    expect_refusal(program("entry[32](x)  # here", section=section), "in a vector section")


@pytest.mark.parametrize("line", ["entry[32](a)", "simt.launch(entry, threads=32, args=(a,))"])
def test_a_launch_in_a_vector_function(line):
    outer = f"@pl.vector_function\ndef outer(a):\n    {line}  # here"
    expect_refusal(program("outer(t)", outer), "cannot be launched inside @pl.vector_function")


@pytest.mark.parametrize("line", ["entry[32](x)", "simt.launch(entry, threads=1, args=(x,))"])
def test_a_launch_on_the_ai_cpu(line):
    main = suite("@pl.jit(mode='aicpu_kernel')\ndef main(x: T[[4], I32])", f"{line}  # here")
    expect_refusal(load(PRELUDE + main, simt=pl.simt, **NAMES).main, "AI-CPU kernel")


@pytest.mark.parametrize("postponed", [False, True])
@pytest.mark.parametrize(
    ("annotation", "fits", "misfits"),
    [
        ("I32", "1 << 40; n; True", "1.5; x; t"),
        ("F16", "1.5", "n; f"),
        ("float", "1.5", "n"),
        ("T[[1], U8]", "x; q", "f; t; n"),
        ("T", "x; f", "t"),
        ("pl.Tile[[1, 1], I64]", "t", "x; tile([1, 8], F32, Space.Vec)"),
        ("pl.Tile", "t", "n"),
        ("P[F32]", "", "f"),
    ],
)
def test_an_annotation_fixes_only_kind_and_family(annotation, fits, misfits, postponed):
    typed = f"{ENTRY}\ndef typed(a: {repr(annotation) if postponed else annotation}): pass"
    for argument in filter(None, fits.split("; ")):
        pypto_mlir.translate(program(f"typed[1]({argument})", typed))
    for argument in misfits.split("; "):
        expect_refusal(program(f"typed[1]({argument})  # here", typed), "is annotated as")


IN_A_THREAD = {
    "entry[32](x)": "cannot be launched inside a SIMT function",
    "simt.launch(entry, threads=32, args=(x,))": "cannot be launched inside a SIMT function",
    "entry(x)": "leave out its max_threads",
    "return 1": "a thread cannot return a value",
    "y = simt.syncthreads()": "gives no value",
    "y = simt.threadfence()": "gives no value",
    "return simt.threadfence_block()": "gives no value",
    "plain(simt.nop(1))": "gives no value",
    "y = simt.this_thread_block().sync()": "gives no value",
    "y = simt.atomic_add(h[0], 1.0)": "gives no value",
    "pl.min(i, 1)": "use the builtins min and max",
    "pl.max(1, 2)": "use the builtins min and max",
    "pl.const(1, I32)": "pl.simt.cast",
    "pl.astype(i, I32)": "pl.simt.cast",
    "pl.getval(x, 0)": "use a subscript",
    "pl.setval(x, 0, 1)": "use a subscript",
    "pl.get_block_idx()": "pl.simt.block_idx",
    "pl.trap()": "to a tensor",
    "pl.make_tuple(a=i)": "not supported in a SIMT function",
    "pl.array([1, 2])": "not supported in a SIMT function",
    "pl.atomic_add(q, 0, 1)": "not supported in a SIMT function",
    "pl.system.bar_all()": "not supported in a SIMT function",
    "vf.create_mask()": "not supported in a SIMT function",
    "with pl.section_vector(): pass": "not supported in a SIMT function",
    "simd(t)": "the SIMD vector function 'simd'",
    "int(i)": "pl.simt.cast",
    "y = t[0:1, :]": "slices are not supported",
    "y = x[0]": "has 1 indices for rank 2",
    "f[0, 0] = 1": "has 2 indices for rank 1",
    "y = t[i]": "has 1 indices for rank 2",
    "y = f[1.0]": "must be an integer",
    "y = f[f[0]]": "must be an integer",
    "y = f[i < 1]": "must be an integer",
    "f[True] = 1": "must be an integer",
    "y = f[-1]": "out of range [0, 8)",
    "x[0, 8] = 1": "out of range [0, 8)",
    "t[2, i] += 1": "out of range [0, 2)",
    "y = eights[0]": "storage type",
    "eights[0] = 1": "storage type",
    "y = simt.thread_idx().w": "no attribute 'w'; its fields are x, y, z",
    "y = t + 1": "a SIMT function has no pointers",
    "y = simt.bitcast(i, I32)": "but got two integers",
    "y = simt.thread_idx(0)": "too many",
    "simt.this_grid()": 'only in a kernel under @pl.jit(mode="simt")',
    "simt.nop(n)": "a constant integer",
    "simt.nop(-1)": "0 to 2147483647",
    "simt.nop(1 << 31)": "0 to 2147483647",
    "same((i, i))": "cannot be a sequence",
    "same(simt.thread_idx())": "cannot be a sequence",
    "same(simt.coalesced_threads())": "cannot be a coalesced group",
    "same(F32)": "cannot be pl.DT_FP32",
    "simt.warp_shfl(n, same(0))": "pl.DT_INT32 for 'src_lane'",
    # Atomics
    "y = x[0, 0]; simt.atomic_add(y, 1)": "write the element's subscript in the call",
    "simt.atomic_add(x[0, 0] + 0, 1)": "write the element's subscript in the call",
    "simt.atomic_add((n, n)[0], 1)": "write the element's subscript in the call",
    "simt.atomic_add(q, 0, 1)": "a list for 'offset'",
    "simt.atomic_add(q, value=1)": "missing the required argument 'offset'",
    "simt.atomic_add(q[0], [0], 1)": "too many",
    "simt.atomic_add(target=q[0], offset=[0], value=1)": "not both",
    "simt.atomic_add(x, [0], 1)": "has 1 indices for rank 2",
    "simt.atomic_add(x[4, 0], 1)": "out of range [0, 4)",
    "simt.atomic_add(x[0, 0], i)": "needs pl.DT_INT32 for 'value'",
    "simt.atomic_add(x[0, 0], n + 1)": "needs pl.DT_INT32 for 'value'",
    "simt.atomic_add(x[0, 0], 1.0)": "write an integer",
    "simt.atomic_add(x[0, 0], 1 << 31)": "out of range",
    "simt.atomic_add(h[0], 70000.0)": "out of range",
    "simt.atomic_cas(x[0, 0], i, 1)": "for 'compare'",
    "simt.atomic_sub(h[0], 1.0)": "cannot sub f16",
    "simt.atomic_and(f[0], 1)": "cannot and f32",
    "simt.atomic_inc(x[0, 0], 1)": "cannot inc i32",
    # Warps
    "simt.warp_ballot(i)": "pl.DT_BOOL or pl.DT_INT32",
    "simt.warp_any(f[0])": "pl.DT_BOOL or pl.DT_INT32",
    "simt.warp_all(1 << 31)": "out of range",
    "simt.warp_reduce_add(q[0])": "but got a run-time scalar of pl.DT_INT64",
    "simt.warp_shfl(i < 1, 0)": "for 'value'",
    "simt.warp_shfl(i, i)": "pl.DT_INT32 for 'src_lane'",
    "simt.warp_shfl_up(i, n)": "pl.DT_UINT32 for 'delta'",
    "simt.warp_shfl_down(i, -1)": "out of range",
    "simt.warp_shfl_down(i, 32)": "[0, 31]",
    "simt.warp_shfl(i, -1)": "[0, 31]",
    "simt.warp_shfl(i, 0, 3)": "the width 3",
    "simt.warp_shfl(i, 0, i)": "pl.DT_INT32 for 'width'",
    "simt.warp_shfl_xor(i, 8, width=8)": "[0, 7]",
    # Groups
    "simt.tiled_partition(simt.this_thread_block(), 3)": "the size 3",
    "simt.tiled_partition(simt.this_thread_block(), 64)": "the size 64",
    "simt.tiled_partition(simt.this_thread_block(), 4.0)": "must be an integer",
    "simt.tiled_partition(simt.tiled_partition(simt.this_thread_block(), 4), 8)": "does not fit",
    "simt.tiled_partition(simt.coalesced_threads(), 4)": "a thread block or a tiled partition",
    "simt.binary_partition(simt.this_thread_block(), True)": "a tiled partition or a coalesced",
    "simt.binary_partition(simt.coalesced_threads(), f[0])": "for 'predicate'",
    "simt.this_thread_block().ballot(True)": "a thread block has no attribute 'ballot'",
    "simt.coalesced_threads().shfl_xor(i, 1)": "no attribute 'shfl_xor'",
    "simt.coalesced_threads().members": "no attribute 'members'",
    "simt.coalesced_threads().shfl(i, rank=1)": "by position",
    "simt.coalesced_threads().shfl(i, 1.0)": "must be an integer",
    "simt.coalesced_threads().size(1)": "too many",
    "y = simt.coalesced_threads() if i else simt.this_thread_block()": "must have one type",
}


@pytest.mark.parametrize("line", IN_A_THREAD)
def test_in_a_thread(line):
    expect_refusal(thread(f"{line}  # here"), IN_A_THREAD[line])


@pytest.mark.parametrize(
    ("returns", "body", "phrase"),
    [
        ("", "return a, a  # here", "one scalar or nothing"),
        ("", "return t  # here", "one scalar or nothing"),
        ("", "return simt.coalesced_threads()  # here", "one scalar or nothing"),
        ("", "if a: return 1\nreturn 1.0  # here", "an integer on one path and a float"),
        ("", "if a: return 1  # here", "nothing on another path"),
        ("-> F32", "return a  # here", "annotated as a float scalar"),
        ("-> 'T[[1], I32]'", "return a  # here", "annotated as an integer tensor"),
        ("-> None", "return a  # here", "annotated as nothing"),
        ("-> I32", "return  # here", "but is nothing"),
        ("", "bad(a, t)  # here", "recursion"),
        ("", "other(a, t)", "recursion"),
        ("", "through(a)", "not supported in a SIMT function"),
    ],
)
def test_in_a_helper(returns, body, phrase):
    definitions = block(
        suite(f"{HELPER}\ndef bad(a, t) {returns}", body),
        suite(f"{HELPER}\ndef other(a, t)", "bad(a, t)  # here"),
        suite("def through(a)", "return pl.min(a, 1)  # here"),
    )
    expect_refusal(thread("bad(i, t)", definitions), phrase)


def test_an_error_in_a_helper_names_the_call_and_the_launch():
    helper = suite(f"{HELPER}\ndef bad(f)", "f[8] = 0")
    with pytest.raises(CompileError, match=r"(?s)f\[8\] = 0.*bad\(f\).*threads\[32\]"):
        pypto_mlir.translate(thread("bad(f)", helper))


def whole(parameter, body="pass", options="max_threads=64"):
    text = f"@pl.jit(mode='simt', {options})\ndef main(\n    {parameter}\n):\n    {body}\n"
    return load(text, simt=pl.simt, **NAMES).main


@pytest.mark.parametrize(
    ("parameter", "body", "phrase"),
    [
        ("x: T[[N], F32]  # here", "pass", "constant extents"),
        ("x: T[[], F32]  # here", "pass", "constant extents"),
        ("x: T[[16, 16], F16, pl.NZ]  # here", "pass", "the layout ND"),
        ("x: T[[8], F4]  # here", "pass", "8 bits or more"),
        ("x: P[F32]  # here", "pass", "takes scalars, tensors"),
        ("x  # here", "pass", "missing type annotation"),
        ("x: I32", "return x  # here", "cannot return a value"),
        ("x: I32", "with pl.section_vector(): pass  # here", "not supported in a SIMT function"),
        ("x: I32", "simt.tiled_partition(simt.this_grid(), 4)  # here", "but got a grid"),
    ],
)
def test_in_a_whole_kernel(parameter, body, phrase):
    expect_refusal(whole(parameter, body), phrase)


@pytest.mark.parametrize("options", ["", "max_threads=4096", "max_threads=True"])
def test_the_max_threads_of_a_whole_kernel(options):
    main = whole("x: I32", options=options)
    with pytest.raises(CompileError, match=r"must be an int in \[1, 2048\]"):
        main[1, 1](0)


@pytest.mark.parametrize(
    "option", ["pipeline=pl.pipeline.PipelineConfig(preload=1)", "tiling_key=int", "datatype={}"]
)
def test_the_options_of_a_whole_kernel(option):
    with pytest.raises(CompileError, match="a SIMT kernel does not support") as caught:
        whole("x: I32", options=f"max_threads=1, {option}")
    assert line_of(caught.value) == "def main("


def test_ordinary_python():
    with pytest.raises(TypeError, match="needs max_threads"):
        pl.simt.function()
    for call in (
        pl.simt.thread_idx,
        lambda: pl.simt.atomic_add(np.zeros(1)[0], 1),
        lambda: pl.simt.launch(print, threads=1, args=()),
    ):
        with pytest.raises(RuntimeError, match="cannot be called from Python"):
            call()
    entry = load(PRELUDE).entry
    for use in (lambda: entry(1), lambda: entry[32]):
        with pytest.raises(CompileError, match=r"can only be used by a @pl\.jit kernel"):
            use()


@pytest.mark.parametrize(
    ("parameter", "body", "verdicts"),
    [
        ("a: T[[1], I32]", "a[0] = older(simt.warp_shfl(value=a[0], src_lane=0))", "run run run"),
        ("a", "b: pl.Tile = a", "run refuse run"),
        ("a", "older(value=1)", "refuse run run"),
        ("a", "plain(a=1)", "refuse run run"),
        ("a", "same(1)", "refuse run run"),
        ("a", "simt.nop(1)", "refuse run run"),
        ("a", "simt.this_thread_block()", "refuse run run"),
    ],
)
def test_releases(parameter, body, verdicts):
    text = block(
        PRELUDE,
        suite("@simt.function\ndef older(value)", "return value"),
        suite(f"@simt.function(max_threads=1)\ndef threads({parameter})", body),
        "@pl.jit\ndef main(x: pl.Tensor[[1], pl.DT_INT32]):",
    )
    text += "\n    with pl.section_vector(): simt.launch(threads, threads=1, args=(x,))"
    expect_verdicts(load(text, simt=pl.simt, **NAMES).main, verdicts)


def test_helpers_that_expand_beyond_the_limit_are_refused_without_being_compiled():
    doubling = (suite(f"{HELPER}\ndef h{k + 1}(a)", f"h{k}(a)\nh{k}(a)") for k in range(30))
    with pytest.raises(CompileError, match="statements"):
        pypto_mlir.translate(thread("h30(i)", block(f"{HELPER}\ndef h0(a): pass", *doubling)))
