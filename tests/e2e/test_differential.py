from benchmarks.differential.compare import compare
from gpuweave.shared.api.reasons import Cause

RULES = {
    Cause.CORDONED,
    Cause.TAINT,
    Cause.NODE_SELECTOR,
    Cause.NODE_AFFINITY,
    Cause.HOST_PORT,
    Cause.CPU,
    Cause.MEMORY,
    Cause.POD_COUNT,
    Cause.OTHER_RESOURCE,
    Cause.POD_AFFINITY,
    Cause.POD_ANTI_AFFINITY,
    Cause.TOPOLOGY_SPREAD,
    Cause.VOLUME,
    Cause.VOLUME_LIMIT,
}


async def test_kube_scheduler_gives_the_same_verdicts(tmp_path):
    # A control plane of its own, since kube-scheduler would bind other tests' pods.
    tally = await compare(tmp_path, range(4))

    assert not tally.disagreements, "\n\n".join(tally.disagreements)
    assert tally.fits > tally.verdicts / 10
    assert set(tally.sole_misses) == RULES
