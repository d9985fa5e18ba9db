"""Every register call against the NumPy models, in one C++ program.

The program reads sets of four registers, a, b, c and a mask's source, and for each set writes the
results of every case. A mask goes in and out as a register of bytes.
"""

import subprocess
from functools import partial

import ml_dtypes
import numpy as np

from pypto_mlir.tools.ascendc.calls import CALLS
from reference.vf import arithmetic, compare, composite, histogram, logic, mask, memory, move

INT = {f"{name}_t": np.dtype(name) for n in (8, 16, 32) for name in (f"int{n}", f"uint{n}")}
FLOATS = {"half": np.float16, "bfloat16_t": ml_dtypes.bfloat16, "float": np.float32}
NUM = INT | {name: np.dtype(dtype) for name, dtype in FLOATS.items()}
BYTES = dict.fromkeys(["fp8_e4m3fn_t", "fp8_e5m2_t", "fp8_e8m0_t", "hifloat8_t"], np.dtype("u1"))
PATTERNS = ["ALL", "ALLF", "M3", "M4", "H", "Q"]
PATTERNS += [f"VL{count}" for count in (1, 2, 3, 4, 8, 16, 32, 64, 128)]

PROGRAM = """
#include "acl/acl.h"
#include "c_api/asc_simd.h"

__ubuf__ uint8_t *in, *out;

template <class T> __simd_callee__ __ubuf__ T* at(int n) { return (__ubuf__ T*)(in + 256 * n); }
__simd_callee__ vector_bool bits(int n) { return asc_lt_scalar(asc_loadalign(at<uint8_t>(n)), 160,
                                                               asc_create_mask_b8(PAT_ALL)); }
template <class V> __simd_callee__ void emit(V value) {
    asc_storealign(out, (vector_uint8_t&)value, asc_create_mask_b8(PAT_ALL));
    out += 256;
}
__simd_callee__ void emit(vector_bool value) { emit(asc_duplicate_scalar(uint8_t{1}, value)); }

FUNCTIONS

__global__ __vector__ void kernel(__gm__ uint8_t* results, __gm__ uint8_t* set) {
    __ubuf__ uint8_t sources[1024], sinks[SIZE];
    asc_copy_gm2ub_align(in = sources, set, 1024);
    out = sinks;
    CALLS
    asc_copy_ub2gm_align(results, sinks, SIZE);
}

int main() {
    static uint8_t host[SIZE], *set, *results;
    aclrtMalloc((void**)&set, 1024, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&results, SIZE, ACL_MEM_MALLOC_HUGE_FIRST);
    while (fread(host, 1024, 1, stdin)) {
        aclrtMemcpy(set, 1024, host, 1024, ACL_MEMCPY_HOST_TO_DEVICE);
        kernel<<<1>>>(results, set);
        aclrtMemcpy(host, SIZE, results, SIZE, ACL_MEMCPY_DEVICE_TO_HOST);
        fwrite(host, SIZE, 1, stdout);
    }
}
"""


class Operands:
    """What the cases of one dtype see, under the names that they have in C++."""

    def __init__(self, data, dtype):
        self.data = data
        self.a, self.b, self.c = data[:768].view(dtype).reshape(3, -1)
        self.p, self.q, _, self.m = (data < 160).reshape(4, -1)
        self.counts = self.c.view(f"i{dtype.itemsize}")
        self.value, self.count = self.b[0], int(data[512])


def both(call, operands, model, result="d"):
    """The form that assigns, and the one that returns."""
    yield f"{call}({result}, {operands}); emit({result});", model
    yield f"emit({call}({operands}));", model


def stored(o, offset):
    bytes_ = np.tile(o.c.view(np.uint8), 2)
    memory.store_align(bytes_[offset:], o.a, o.m, "NORM")
    return bytes_[:256]


def memory_cases(dtype):
    step = 32 // dtype.itemsize
    yield from both("asc_loadalign", "at<T>(1)", lambda o: o.b)
    yield from both("asc_loadalign", f"at<T>(1), {-step}", lambda o: o.data[224:480])
    for offset, size in (("", 0), (f"{step}, ", 32)):
        code = f"emit(c); asc_storealign((__ubuf__ T*)(out - 256), a, {offset}m);"
        yield code, partial(stored, offset=size)
    yield from both("asc_duplicate_scalar", "value", lambda o: move.full(o.value))
    yield from both("asc_duplicate_scalar", "value, m", lambda o: move.full(o.value, o.m))


def applied(model, *names):
    return lambda o: model(*(getattr(o, name) for name in names))


def number_cases(name, dtype):
    bitwise = {"and": logic.and_, "or": logic.or_} | ({"xor": logic.xor} if name in INT else {})
    for word, model in (bitwise | {"add": arithmetic.add}).items():
        yield from both(f"asc_{word}", "a, b, m", applied(model, *"abm"))
    if name != "bfloat16_t":
        yield from both("asc_not", "a, m", applied(logic.not_, *"am"))
        if dtype.kind != "u":
            yield from both("asc_abs", "a, m", applied(arithmetic.abs, *"am"))
    for word in ("eq", "ne", "lt", "le", "gt", "ge"):
        model = getattr(compare, word)
        yield from both(f"asc_{word}", "a, b, m", applied(model, *"abm"), "r")
        yield from both(f"asc_{word}_scalar", "a, value, m", applied(model, "a", "value", "m"), "r")


def integer_cases(dtype):
    counts = f"asc_loadalign(at<int{8 * dtype.itemsize}_t>(2))"
    for side, model in (("left", logic.shift_left), ("right", logic.shift_right)):
        yield from both(f"asc_shift{side}", f"a, {counts}, m", applied(model, "a", "counts", "m"))
        yield from both(
            f"asc_shift{side}_scalar", "a, in[512], m", applied(model, "a", "count", "m")
        )
    if dtype.itemsize == 4:
        for index, result in enumerate("rd"):
            yield (
                f"asc_add(r, d, a, b, m); emit({result});",
                lambda o, index=index: composite.addc(o.a, o.b, np.zeros(256, bool), o.m)[index],
            )


def mask_cases():
    for word, model in (("and", logic.and_), ("or", logic.or_), ("xor", logic.xor)):
        yield from both(f"asc_{word}", "bits(0), bits(1), m", applied(model, *"pqm"), "r")
    yield from both("asc_not", "bits(0), m", applied(logic.not_, *"pm"), "r")
    for width, lanes in ((8, 256), (16, 128), (32, 64)):
        for pattern in PATTERNS:
            expected = mask.create_mask(pattern, lanes)
            yield f"emit(asc_create_mask_b{width}(PAT_{pattern}));", lambda _, e=expected: e
        yield f"emit(pset_b{width}(PAT_M3));", lambda _, n=lanes: mask.create_mask("M3", n)
        update = f"asc_update_mask_b{width}(left)"
        for trip, start in enumerate(["left = 2 * in[0];", "", ""]):
            yield (
                f"{start} emit({update});",
                lambda o, n=lanes, i=trip: mask.update_mask(max(2 * int(o.a[0]) - i * n, 0), n),
            )


def histogram_cases():
    for name, kind in (("frequency", "FREQUENCY"), ("cumulative", "ACCUMULATE")):
        for half in ("BIN0", "BIN1"):
            call = f"asc_{name}_histogram_{half.lower()}(bins, a, m)"
            yield (
                f"{{ auto bins = asc_loadalign(at<uint16_t>(1)); {call}; emit(bins); }}",
                lambda o, h=half, k=kind: histogram.histograms(o.a, o.m, h, k, o.b.view("u2")),
            )


def cases_of(name, dtype):
    yield from memory_cases(dtype)
    yield from number_cases(name, dtype) if name in NUM else ()
    yield from integer_cases(dtype) if name in INT else ()
    yield from (*mask_cases(), *histogram_cases()) if name == "uint8_t" else ()


def function(name, cases):
    statements = "\n".join(code for code, _ in cases)
    return f"""__simd_vf__ void run_{name}() {{
        using T = {name};
        vector_{name} a, b, c, d;
        asc_loadalign(a, at<T>(0)), asc_loadalign(b, at<T>(1)), asc_loadalign(c, at<T>(2));
        vector_bool m = bits(3), r;
        T value = *at<T>(1);
        uint32_t left;
        {statements}
    }}\n"""


def register_sets():
    """Random bits; the extremes of each type, often equal; and shift counts about each width."""
    rng = np.random.default_rng(8)
    for number in range(12):
        data, size = rng.integers(0, 256, 1024, np.uint8), 1 << number % 3
        if number >= 6:
            data[:512] = rng.choice([0, 0, 0, 0x80, 0xFF, 0x7F, 0x7C], 512)
        data[512:768] = rng.integers(0, 8 * size + 3, 256 // size).astype(f"i{size}").view(np.uint8)
        yield data


def test_every_overload_agrees_with_its_model(build, tmp_path, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O0")
    dtypes = NUM | BYTES
    cases = {name: list(cases_of(name, dtype)) for name, dtype in dtypes.items()}
    count = sum(map(len, cases.values()))
    text = PROGRAM.replace("FUNCTIONS", "".join(function(*item) for item in cases.items()))
    text = text.replace("CALLS", " ".join(f"run_{name}();" for name in cases))
    (path := tmp_path / "calls.asc").write_text(text.replace("SIZE", f"{256 * (count + 1)}"))
    sets = list(register_sets())
    executable = build(path).executable
    code = executable.read_bytes()
    assert [symbol for symbol in CALLS if f"{symbol}\0".encode() not in code] == []
    run = subprocess.run(executable, input=b"".join(sets), capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    outputs = np.frombuffer(run.stdout, np.uint8).reshape(len(sets), count + 1, 256)
    for data, output in zip(sets, outputs, strict=True):
        rows = iter(output)
        for name, dtype in dtypes.items():
            for code, model in cases[name]:
                found, expected = next(rows), model(Operands(data, dtype))
                if name in FLOATS and "asc_add" in code:  # The bits of a NaN sum are open.
                    with np.errstate(invalid="ignore"):
                        both_nan = np.isnan(found.view(dtype)) & np.isnan(expected)
                    found = np.where(both_nan, expected, found.view(dtype))
                assert found.tobytes() == expected.tobytes(), f"{name}: {code}"
