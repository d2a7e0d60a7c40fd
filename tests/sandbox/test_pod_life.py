import math

import pytest

from gpuweave.sandbox.pod_life import (
    NEVER,
    RunnableContainer,
    RunnableSpec,
    command_ending,
    lifetime,
    rejection,
)


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        pytest.param(["sleep", "3"], (3, 0), id="sleep"),
        pytest.param(["/bin/sleep", "0.5m"], (30, 0), id="path and unit"),
        pytest.param(["false"], (0, 1), id="false"),
        pytest.param(["sh", "-c", "echo hi && sleep 2; sleep 1\n"], (3, 0), id="script"),
        pytest.param(["bash", "-c", "sleep 2; exit 7; sleep 9"], (2, 7), id="exit"),
        pytest.param(["sh", "-c", "false && sleep 9"], (0, 1), id="failed chain"),
        pytest.param(["sh", "-c", "echo 'open"], NEVER, id="bad quoting"),
        pytest.param(["sleep", "infinity"], NEVER, id="infinity"),
        pytest.param(["python", "train.py"], NEVER, id="unknown program"),
        pytest.param([], NEVER, id="the image's own"),
    ],
)
def test_command_ending(command, ending):
    assert command_ending(command) == ending


@pytest.mark.parametrize(
    ("policy", "scripts", "seconds"),
    [
        pytest.param("Never", ["sleep 1", "sleep 4"], 4, id="the last container"),
        pytest.param("Never", ["sleep 1", "serve"], math.inf, id="one never ends"),
        pytest.param("Never", ["sleep 1; exit 1"], 1, id="failure"),
        pytest.param("OnFailure", ["sleep 1"], 1, id="success is not restarted"),
        pytest.param("OnFailure", ["sleep 1; exit 1"], math.inf, id="failure is restarted"),
        pytest.param("Always", ["sleep 1"], math.inf, id="always restarted"),
    ],
)
def test_lifetime(policy, scripts, seconds):
    containers = tuple(RunnableContainer(command=("sh", "-c"), args=(s,)) for s in scripts)
    assert lifetime(RunnableSpec(containers=containers, restart_policy=policy)) == seconds


@pytest.mark.parametrize(
    ("needs", "reason"),
    [
        pytest.param({"cpu": 400}, None, id="exact fit"),
        pytest.param({"cpu": 401}, "OutOfcpu", id="cpu"),
        pytest.param({"pods": 1}, "OutOfpods", id="pod count"),
        pytest.param({"memory": 0}, None, id="nothing asked of an overfull resource"),
        pytest.param({"example.com/dongle": 5}, None, id="not advertised"),
    ],
)
def test_rejection(needs, reason):
    used = {"cpu": 600, "memory": 9, "pods": 2}
    status = rejection(needs, used, {"cpu": 1000, "memory": 8, "pods": 2})
    assert (status and status["reason"]) == reason
