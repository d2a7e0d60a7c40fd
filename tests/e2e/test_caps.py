"""The chart's caps reach new pods, pass the policies, and get their values from the Binding."""

from gpuweave.services.webhook.caps import CAPS_CONFIG_MAP
from gpuweave.shared.api.grant import MPS_MEMORY_LIMIT, MPS_THREAD_LIMIT
from gpuweave.shared.api.meta import CONFIG_MAPS
from gpuweave.shared.api.names import SYSTEM_NAMESPACE, env_annotation
from tests.support.builders import machine
from tests.support.world import eventually

QUARTER = {"share": "0.25"}


async def set_caps(world, image, directory):
    data = {"hamiCoreImage": image, "mpsDirectory": directory}
    await world.kube.patch(CONFIG_MAPS.path(SYSTEM_NAMESPACE, CAPS_CONFIG_MAP), {"data": data})

    async def seen():
        spec = (await world.create("probe", QUARTER, dry_run=True))["spec"]
        return ("initContainers" in spec) == bool(image)

    await eventually(seen)


async def test_caps_are_switched_on_without_a_restart(world):
    await world.add_nodes(machine())
    plain = await world.run("plain", QUARTER)
    try:
        await set_caps(world, "example/hami:1", "/run/mps")
        capped = await world.run("capped", QUARTER)
    finally:
        await set_caps(world, "", "")

    assert [one["image"] for one in capped["spec"]["initContainers"]] == ["example/hami:1"]
    annotations = capped["metadata"]["annotations"]
    assert annotations[env_annotation("main", MPS_MEMORY_LIMIT)] == "GPU-n1-0=4096M"
    assert annotations[env_annotation("main", MPS_THREAD_LIMIT)] == "25"
    assert not any("MPS" in key for key in plain["metadata"]["annotations"])
