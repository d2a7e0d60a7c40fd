"""A pytest plugin that shares the modules out among parallel workers, and spares their CPU."""

import gc
import os

import pytest

# The longest first, so that no worker is left alone with one at the end.
_WITH_OWN_SANDBOXES = (
    "tests/faults/test_run.py",
    "tests/chart/test_install.py",
    "tests/docs/test_blocks.py",
    "tests/e2e/test_failover.py",
    "tests/e2e/test_nats_cluster.py",
    "tests/sandbox/test_commands.py",
    "tests/tilt/test_sandbox_path.py",
    "tests/e2e/test_admission_outage.py",
    "tests/sandbox/test_cluster.py",
    "tests/stored/test_services.py",
    "tests/monitoring/test_live.py",
    "tests/e2e/test_volumes.py",
    "tests/e2e/test_differential.py",
)


def pytest_configure():
    gc.set_threshold(20_000)
    # Together these save a fifth of the servers' CPU time.
    os.environ.setdefault("GOGC", "250")
    os.environ.setdefault("GOMAXPROCS", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than the cores, as tests often wait. Each worker starts sandboxes of its own."""
    return min(len(os.sched_getaffinity(0)) + 2, 8)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A session's sandboxes use CPU even when idle, so they start late."""
    if not hasattr(config, "workerinput"):
        return
    fixtures = {}
    for item in items:
        fixtures.setdefault(item.path, set()).update(item.fixturenames)
    places = {config.rootpath / name: place for place, name in enumerate(_WITH_OWN_SANDBOXES)}

    def turn(item):
        used = fixtures[item.path]
        place = places.get(item.path, len(places))
        return place, "sandbox" not in used, "control_plane" not in used

    items.sort(key=turn)


def pytest_collection_finish():
    gc.freeze()
