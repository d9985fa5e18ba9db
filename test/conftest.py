import os
import tempfile

from hypothesis import HealthCheck, settings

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


def pytest_configure(config):
    """Never the user's cache. Parallel workers inherit the folder of the run that started them."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="pypto-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["PYPTO_CACHE_DIR"] = folder.name
