import pytest

from gpuweave.shared.placement.resources import pod_resources
from tests.support.builders import container, stored_pod


def init(cpu, sidecar=False):
    return container(f"init-{cpu}", cpu=cpu) | ({"restartPolicy": "Always"} if sidecar else {})


def resized(held, reason=""):
    return {
        "containerStatuses": [
            {"name": "main", "resources": {"requests": {"cpu": held, "memory": "1Ki"}}}
        ],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({}, 2),
        ({"initContainers": [init("5"), init("3")]}, 5),
        ({"initContainers": [init("1", sidecar=True)]}, 3),
        ({"initContainers": [init("1", sidecar=True), init("4")]}, 5),
        ({"initContainers": [init("4"), init("1", sidecar=True)]}, 4),
        ({"resources": {"requests": {"cpu": "7"}}, "overhead": {"cpu": "1"}}, 8),
        ({"status": resized("6")}, 6),
        ({"status": resized("1")}, 2),
        ({"status": resized("1", "Infeasible")}, 1),
    ],
    ids=[
        "containers",
        "init-peak",
        "sidecar-adds",
        "init-after-sidecar",
        "init-before-sidecar",
        "pod-level-then-overhead",
        "shrinking",
        "growing",
        "growth-refused",
    ],
)
def test_a_pods_request_follows_kubernetes(spec, cpu):
    pod = stored_pod(containers=[container(cpu="2", memory="1Ki")], **spec)

    assert pod_resources(pod) == {"cpu": cpu * 1000, "memory": 1024, "pods": 1}
