"""The setting itself: its values, and changing it between launches."""

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import CompileError
from support.kernels import kernel, line_of
from support.releases import NEWEST, OLDER, pinned, portability_warnings

OUT = "out: pl.Tensor[[1], pl.DT_INT64]"


def test_an_unknown_release_lists_the_known_ones():
    with pinned("2025.01"), pytest.raises(CompileError, match=r"2026\.08 or 2026\.12, not '2025"):
        kernel(OUT, "out[0] = 1")(np.zeros(1, np.int64))


def test_the_pin_may_change_between_launches():
    main, out = kernel(OUT, "out[0] = pl.astype(7, pl.DT_INT32)"), np.zeros(1, np.int64)
    for release in (None, NEWEST, OLDER, None, OLDER):
        out[0] = 0
        with pinned(release):
            if release == OLDER:
                with pytest.raises(CompileError, match=r"2026\.08 refuses `pl\.astype`") as caught:
                    main(out)
                assert "astype" in line_of(caught.value)
            else:
                main(out)
        assert out[0] == (0 if release == OLDER else 7)


def test_translate_follows_the_pin():
    with pinned(NEWEST), pytest.raises(CompileError, match="leave it out"):
        pypto_mlir.translate(kernel(OUT, "pl.system.sync_all([], core_type=pl.SyncCoreType.MIX)"))


def test_a_line_warns_once_however_many_calls_reach_it():
    prelude = "def flag(): return pl.constexpr(True)"
    main, out = kernel(OUT, "out[0] = flag()\nout[0] += flag()", prelude), np.zeros(1, np.int64)
    with pinned(None), portability_warnings() as found:
        main(out)
        main(out)
    (warning,) = found
    assert str(warning).endswith("write the bare condition [portability]")
    assert line_of(warning) == prelude
    assert out[0] == 2
