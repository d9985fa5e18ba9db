"""Races, missing barriers and misused flags in whole programs, and their harmless look-alikes."""

import re
from pathlib import Path

import pytest

from pypto_mlir.lowering.checks.hazards import conflicts as barriers
from pypto_mlir.lowering.checks.races import conflicts
from pypto_mlir.tools import run
from pypto_mlir.tools.ascendc import checker, library, program
from support.paths import EXAMPLES

RACES = Path(__file__).parent / "programs" / "races.asc"
EXAMPLE = EXAMPLES / "histogram.asc"

CLEAN = [
    *("double-buffering 0", "blocks 65535", "same-values 300", "rows 4", "past-array 0"),
    *("padding 8", "round-trip 1", "barriers 0"),
]
ERRORS = {
    # The scene and its number: the later line, the earlier one, the kind, and parts of the text.
    "no-in-free 0": ("copy-in", "load", "race", "0 to 415 of 'in'", "wait(PIPE_V, PIPE_MTE2, id)"),
    "no-in-full 0": ("load", "copy-in", "race", "0 to 415 of 'in'", "wait(PIPE_MTE2, PIPE_V, id)"),
    "no-out-free 0": ("store", "copy-out", "race", "0 to 415 of 'out'", "(PIPE_MTE3, PIPE_V, id)"),
    "no-out-full 0": ("copy-out", "store", "race", "0 to 415 of 'out'", "(PIPE_V, PIPE_MTE3, id)"),
    "unmasked 0": ("copy-in", "load", "race", "writes bytes 416 to 511 of 'in'"),
    "rows 5": ("next-row", "fifth-row", "race", "reads bytes 128 to 159 of 'c'"),
    "long-call 0": ("first-term", "long-call", "race", "reads bytes 0 to 255 of 'a'"),
    "padding 7": ("scalar-read", "padded", "race", "scalar code reads bytes 28 to 31 of 'a'"),
    "scalar-write 0": ("after-scalar", "scalar-write", "race", "(PIPE_S, PIPE_MTE3, id)"),
    "two-loads 8": ("second-load", "first-load", "race", "fix: put asc_sync() between"),
    "round-trip 0": ("fill", "spill", "race", "reads bytes 16 to 31 of 'y'"),
    "collide 3": ("row-out", "row-out", "core-race", "of 'result'", "in block 0", "where: block 2"),
    # The last block has the first one's core number.
    "collide 128": ("row-out", "row-out", "core-race", "in an earlier block", "where: block 127"),
    "collide 65535": ("row-out", "row-out", "core-race", "where: block 65534"),
    "read-result 2": ("row-in", "row-out", "core-race", "reads bytes 0 to 31 of 'result'"),
    "read-result 255": ("row-in", "row-out", "core-race", "reads bytes 0 to 31 of 'result'"),
    "write-table 2": ("row-out", "row-in", "core-race", "writes bytes 0 to 31 of 'table'"),
    "write-table 128": ("row-out", "row-in", "core-race", "writes bytes 0 to 31 of 'table'"),
    "store-load 0": ("reload", "first-store", "mem-bar", "add asc_mem_bar(VST_VLD)"),
    "load-store 0": ("overwrite", "reload", "mem-bar", "add asc_mem_bar(VLD_VST)"),
    "store-store 0": ("second-store", "first-store", "mem-bar", "add asc_mem_bar(VST_VST)"),
    "temporaries 0": ("second-temporary", "first-temporary", "mem-bar"),
    "set-twice 0": ("set-twice", "left-set", "sync", "EVENT_ID3 from PIPE_V to PIPE_S again"),
}
WARNINGS = {
    "left-set": ("left-set", "EVENT_ID3 from PIPE_V to PIPE_S is still set"),
    "two-loads": ("second-load", "as long as both bring the same values"),
    "index": ("index", "an index is outside its array"),
}


def line_with(path, text):
    lines = path.read_text("utf-8").splitlines()
    return next(number for number, line in enumerate(lines, 1) if re.search(text, line))


def line_of(mark):
    return line_with(RACES, f"// {mark}$")


def lines_of(finding):
    return finding.position.line, finding.other_position.line


@pytest.fixture
def player(build, monkeypatch, capfd):
    """Builds a program at a level of checking, and gives a function that runs it."""

    def make(path, level):
        monkeypatch.setenv("PYPTO_CHECK", level)
        built = build(path)
        return lambda words: (*program.execute(built, words.split()), capfd.readouterr().err)

    return make


def test_the_scenes_by_default(player):
    """One test, so that parallel workers do not each build the program."""
    play = player(RACES, "")
    for scene in CLEAN:
        assert play(scene) == (0, None, ""), scene
    for scene, (here, other, kind, *texts) in ERRORS.items():
        status, error, _ = play(scene)
        assert status == 1, scene
        first = error.findings[0]
        assert (first.kind, *lines_of(first)) == (kind, line_of(here), line_of(other)), scene
        assert first.position.file == first.other_position.file == str(RACES)
        assert [text for text in texts if text not in str(first)] == [], scene
        assert not re.search(r"\b(pl|vf)\.|vector core", error.report()), scene
    for scene, (mark, message) in WARNINGS.items():
        status, error, text = play(f"{scene} 0 5")
        assert (status, error, text.count("warning: ")) == (5, None, 1), scene
        assert re.match(rf".*races.asc:{line_of(mark)}:(\d+:)? warning: .*{message}", text)
    for end, expected in {"7": 7, "crash": 134, "kill": 137}.items():
        status, error, _ = play(f"no-out-full 0 {end}")
        (finding,) = error.findings
        # Two launches of ten tiles.
        assert (status, finding.count, finding.other_position.caller.line) == (
            expected,
            20,
            line_of("call"),
        )
        assert finding.message in error.report()
    assert play("no-out-full 0 crash")[1].position.line == line_of("crash")


def test_strict_makes_each_warning_an_error(player):
    play = player(RACES, "strict")
    assert play("double-buffering 0 5") == (5, None, "")
    for scene, (mark, message) in WARNINGS.items():
        status, error, text = play(f"{scene} 0")
        assert (status, error.position.line, text) == (1, line_of(mark), ""), scene
        assert message in error.message


def test_each_mutant_of_the_example_is_named(player, tmp_path):
    """The second argument removes a sync or a pair of them, or gives a pair other pipes."""
    syncs = iter(range(4))

    def mutable(call):
        return f"mutate({next(syncs)}, {call[1]}, "

    prelude = """
        char* mutation;
        template <class Call>
        void mutate(int number, Call call, pipe_t from, pipe_t to, event_t id) {
            if (mutation[number] == 'r') call(to, from, id, pypto_asc::Site::here());
            if (mutation[number] == 's') call(PIPE_S, to, id, pypto_asc::Site::here());
            if (mutation[number] == 't') call(from, PIPE_S, id, pypto_asc::Site::here());
            if (mutation[number] == 'a') asc_sync();
            if (mutation[number] == '.') call(from, to, id, pypto_asc::Site::here());
        }
    """
    text = re.sub(r"(asc_sync_\w+)\(", mutable, EXAMPLE.read_text())
    text = text.replace("    aclInit(", "    mutation = argv[2]; aclInit(")
    (path := tmp_path / "mutants.asc").write_text(f"{prelude}\n#line 1\n{text}")
    play = player(path, "1")
    copy_in, load, copy_out = (line_with(EXAMPLE, word) for word in ("gm2ub", "loadalign", "ub2gm"))
    store = line_with(EXAMPLE, "storealign")
    first, second = [(load, copy_in)], [(copy_out, store), (copy_out, store + 1)]
    expected = {
        **dict.fromkeys(("--..", ".-..", "rr..", "ss.."), first),
        **dict.fromkeys(("..--", "...-", "..rr", "..ss"), second),
        "----": first + second,
    }
    for mutation, pairs in expected.items():
        status, error, _ = play(f"40000 {mutation}")
        races = [finding for finding in error.findings if finding.kind == "race"]
        assert (status, list(map(lines_of, races))) == (1, pairs), mutation
    for mutation in ("-...", "..-.", "r..."):
        assert "the device would hang" in play(f"40000 {mutation}")[1].message
    # What pipe S has waited for comes before all that it issues.
    for mutation in ("....", "a-a-", "tttt"):
        assert play(f"40000 {mutation}") == (0, None, ""), mutation


def test_host_atomics_work_and_link_time_optimisation_hides_no_race(player, tmp_path, monkeypatch):
    (path := tmp_path / "atomics.asc").write_text("""
        #include "acl/acl.h"
        template <class T> bool counts() {
            T x, old = 5;
            __atomic_store_n(&x, 12, 5);
            return __atomic_fetch_add(&x, 3, 5) == 12 && __atomic_fetch_sub(&x, 1, 5) == 15
                && __atomic_fetch_and(&x, 7, 5) == 14 && __atomic_fetch_or(&x, 3, 5) == 6
                && __atomic_fetch_xor(&x, 9, 5) == 7 && __atomic_fetch_nand(&x, 3, 5) == 14
                && __atomic_exchange_n(&x, 8, 5) == T(~T(2))
                && !__atomic_compare_exchange_n(&x, &old, 1, false, 5, 5) && old == 8
                && __atomic_compare_exchange_n(&x, &old, 1, false, 5, 5)
                && __atomic_load_n(&x, 5) == 1;
        }
        __global__ __vector__ void send(__gm__ int* y) {
            __ubuf__ int row[8];
            row[0] = 1;
            asc_copy_ub2gm_align(y, row, 4);
        }
        int main() {
            void* y;
            aclrtMalloc(&y, 4, ACL_MEM_MALLOC_HUGE_FIRST);
            send<<<1>>>((int*)y);
            return 40 + counts<uint8_t>() + counts<uint64_t>() + counts<__uint128_t>();
        }
    """)
    monkeypatch.setenv("CXXFLAGS", "-flto")
    status, error, _ = player(path, "")("")
    assert (status, [finding.kind for finding in error.findings]) == (43, ["race"])


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--check"], 1)])
def test_the_command_checks_when_asked(flags, status, compiler, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PYPTO_CHECK", "0")
    (path := tmp_path / "racy.asc").write_text(re.sub(r"asc_sync.*", "", EXAMPLE.read_text()))
    assert run.main([*flags, str(path), "300"]) == status
    output, errors = capfd.readouterr()
    assert output == "300 bytes in 1 blocks: PASSED\n"
    assert errors.count("[race]") == 3 * status
    assert bool(errors) == bool(status)


def test_every_problem_that_a_program_can_have_is_in_its_words():
    messages = {problem.message for problem in library.checker_object()[1].values()}
    # A block has one core, there are no atomics, and the host checks the bounds of arrays.
    impossible = (conflicts.RACE_IN_BLOCK, conflicts.RACE_BESIDE_ATOMICS, barriers.OUTSIDE)
    messages -= {problem.message for problem in impossible}
    assert messages == {message for message, _ in checker.WORDINGS.values()}
