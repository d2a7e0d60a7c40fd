import pytest

from gpuweave.services.controller.workloads.linker import wait_for_others
from tests.services.controller.test_worker_rollout import crew

CASES = {
    "below-its-share": ("r-ready r-starting r-starting", 2, 10, 0),
    "at-its-share": ("r-ready r-starting r-starting", 3, 10, 20),
    "the-time-is-up": ("r-ready r-starting r-starting", 3, 31, 0),
    "all-are-ready": ("r-ready r-ready r-ready", 3, 10, 0),
    "the-others-have-no-room": ("r-ready r-stuck r-stuck", 7, 10, 0),
    "a-clock-far-ahead": ("r-ready r-starting r-starting", 3, -3600, 0),
}


@pytest.mark.parametrize(("workers", "load", "now", "seconds"), CASES.values(), ids=CASES)
def test_the_first_ready_worker_takes_only_its_share_of_seven(workers, load, now, seconds):
    assert wait_for_others(crew(workers), load, 7, now) == seconds
