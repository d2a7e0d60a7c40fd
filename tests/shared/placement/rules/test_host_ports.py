import pytest

from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.explain import Explanation
from tests.support.rules import ALL_NODES, fitting, listening, misses, on, pod, zoned


def using(**fields):
    return {"containers": [listening(**fields)]}


CASES = {
    "same": (using(), using(), True),
    "other-port": (using(), using(port=81), False),
    "other-protocol": (using(), using(protocol="UDP"), False),
    "other-address": (using(hostIP="127.0.0.1"), using(hostIP="127.0.0.2"), False),
    "same-address": (using(hostIP="127.0.0.1"), using(hostIP="127.0.0.1"), True),
    "held-on-all-addresses": (using(), using(hostIP="127.0.0.1"), True),
    "wanted-on-all-addresses": (using(hostIP="127.0.0.1"), using(hostIP="0.0.0.0"), True),
    "sidecar": ({"initContainers": [listening() | {"restartPolicy": "Always"}]}, using(), True),
    "init-container": ({"initContainers": [listening()]}, using(), False),
}


@pytest.mark.parametrize(("held", "wanted", "clash"), CASES.values(), ids=CASES)
def test_verdicts(held, wanted, clash):
    barred = ALL_NODES - fitting(zoned(on("a1", **held)), pod(**wanted))

    assert barred == ({"a1"} if clash else set())


def test_the_miss_names_the_user_until_it_goes():
    fleet, newcomer = zoned(on("a1", **using())), pod(**using())
    (miss,) = misses(fleet, newcomer)["a1"]
    assert miss.message == "host port 80/TCP is used by pod default/web-a1"

    fleet.remove("web-a1")

    assert fitting(fleet, newcomer) == ALL_NODES


@pytest.mark.parametrize("pinned", [True, False])
def test_only_a_daemon_holds_its_port_for_good(pinned):
    fleet = zoned(*(on(node, state={"pinned": pinned}, **using()) for node in ALL_NODES))

    assert Explanation(fleet, demand_of(pod(**using()))).never_fits == pinned
