import msgspec
import pytest

from gpuweave.cli.handover import PLUGIN, PLUGIN_WAS, Seen, adopt_step, closing_change, release_step
from gpuweave.shared.api.node import DRA_DRIVER, MANAGED, Node, ResourceClaim
from tests.support.builders import container, stored_pod

PLUGIN_POD = stored_pod(
    metadata={"labels": {"app": "nvidia-device-plugin-daemonset"}},
    containers=[container("nvidia-device-plugin")],
)


def node(labels, annotations=None):
    metadata = {"name": "n1", "labels": labels, "annotations": annotations or {}}
    return msgspec.convert({"metadata": metadata}, Node)


def changed(before, change):
    merged = (
        getattr(before.metadata, field) | change.get(field, {})
        for field in ("labels", "annotations")
    )
    return node(*({k: v for k, v in one.items() if v is not None} for one in merged))


@pytest.mark.parametrize("labels", [{}, {PLUGIN: "true"}, {PLUGIN: "false"}, {PLUGIN: ""}], ids=str)
def test_release_restores_the_plugins_label_however_often_each_step_is_repeated(labels):
    state = node(labels)
    for _ in range(2):
        state = changed(state, adopt_step(Seen(state)).change)
        assert state.metadata.labels == {PLUGIN: "false", MANAGED: "true"}
    for _ in range(2):
        state = changed(state, closing_change(state.metadata))
        state = changed(state, release_step(state.metadata, []).change)

        assert state == node({**labels, MANAGED: "false"})


def test_a_plugin_that_has_yet_to_advertise_keeps_the_node_closed():
    state = node({PLUGIN: "true"})
    state = changed(state, adopt_step(Seen(state, [PLUGIN_POD])).change)

    assert state.metadata.labels == {PLUGIN: "false", MANAGED: "false"}
    assert "the device plugin to stop" in adopt_step(Seen(state, [PLUGIN_POD])).waits[0].what
    assert adopt_step(Seen(state)).change == {"labels": {MANAGED: "true"}}


def test_nothing_changes_during_a_driver_upgrade():
    labels = {PLUGIN: "false", "nvidia.com/gpu.deploy.dcgm": "paused-for-driver-upgrade"}
    state = node(labels, {PLUGIN_WAS: "true"})

    for step in (adopt_step(Seen(state)), release_step(state.metadata, [])):
        assert not step.change
        assert "paused-for-driver-upgrade" in step.waits[0].what


def test_release_keeps_a_label_that_someone_set_after_the_adoption():
    state = node({PLUGIN: "theirs"}, {PLUGIN_WAS: "true"})

    assert release_step(state.metadata, []).change == {"annotations": {PLUGIN_WAS: None}}


@pytest.mark.parametrize(
    ("result", "nodes"),
    [({}, {"n1"}), ({"driver": "net.example.com"}, set()), ({"adminAccess": True}, set())],
    ids=["a card", "another driver's device", "monitoring"],
)
def test_which_resource_claims_hold_cards(result, nodes):
    devices = {"results": [{"driver": DRA_DRIVER, "pool": "n1", **result}]}
    claim = {"metadata": {}, "status": {"allocation": {"devices": devices}}}

    assert msgspec.convert(claim, ResourceClaim).nodes_with_cards() == nodes
