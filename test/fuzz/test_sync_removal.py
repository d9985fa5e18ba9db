"""The quick part of `python test/fuzz syncs`."""

from fuzz.sync_removal import launches_of, mutate


def test_removing_any_mutex_id_of_the_histogram_is_reported():
    outcomes = [(name, error.findings[0].kind, why) for name, error, why in mutate("histogram")]
    assert outcomes == [(f"mutex id {number}", "race", None) for number in range(3)]


def test_flash_attention_runs_clean():
    assert len(launches_of("flash_attention")) == 1
