import math
import os
import tempfile

from hypothesis import HealthCheck, settings

from pypto_mlir.runtime.cache.entries import Baseline
from pypto_mlir.runtime.launch import first_tier
from pypto_mlir.runtime.launch.executable import Executable

settings.register_profile(
    "quick",
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

collect_ignore = ["lit"]

# Most tests are of the optimised code, and leave out the syncs that only the device needs.
os.environ["PYPTO_CHECK"] = "0"


def pytest_addoption(parser):
    parser.addoption(
        "--first-tier", action="store_true", help="run every launch in unoptimised code instead"
    )


def pytest_configure(config):
    if config.getoption("--first-tier", default=False):
        first_tier.FIRST_TIER_LAUNCHES = first_tier._MOST_BYTES = first_tier._MOST_WORK = math.inf
        Executable.ALLOWS_BASELINE = Baseline.ALL
    else:  # Or most tests, whose kernels are small and run once, would miss the optimised code.
        first_tier.FIRST_TIER_LAUNCHES = 0
    # Never the user's cache. Parallel workers inherit the folder of the run that started them.
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="pypto-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["PYPTO_CACHE_DIR"] = folder.name
