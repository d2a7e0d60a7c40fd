import asyncio
import secrets

import msgspec
import pytest

from gpuweave.shared.api.meta import CONFIG_MAPS, KubeObject
from gpuweave.shared.kube.informer import Informer

PATH = CONFIG_MAPS.path("default")


class Numbers(KubeObject, frozen=True):
    data: dict[int, str] = {}


@pytest.fixture
async def watched(kube):
    """An informer, its changes as (old name, new name), and a way to add objects to it."""
    label = secrets.token_hex(4)
    changes = asyncio.Queue()

    def on_change(old, new):
        changes.put_nowait(tuple(o.metadata.name if o else None for o in (old, new)))

    async def create(name, data=None):
        await kube.create(PATH, {"metadata": {"name": name, "labels": {"t": label}}, "data": data})

    informer = Informer(kube, PATH, Numbers, on_change, {"labelSelector": f"t={label}"})
    yield informer, changes, create
    await kube.call("DELETE", PATH, query={"labelSelector": f"t={label}"})


async def test_an_object_made_again_during_a_gap_is_a_removal_and_an_addition(kube, watched):
    informer, changes, create = watched
    await create("same")
    await informer.load()
    await kube.delete(f"{PATH}/same")
    await create("same")

    await informer.load()

    seen = [changes.get_nowait() for _ in range(changes.qsize())]
    assert seen == [(None, "same"), ("same", None), (None, "same")]


async def test_an_unreadable_object_spoils_only_itself_and_a_large_one_arrives(watched):
    informer, changes, create = watched
    await create("listed-bad", {"not-a-number": ""})
    running = asyncio.create_task(informer.run())
    await informer.synced.wait()

    await create("watched-bad", {"not-a-number": ""})
    await create("large", {"1": "x" * 900_000})

    assert await changes.get() == (None, "large")
    running.cancel()


async def test_resync_returns_with_all_that_was_written_before_it(watched):
    informer, _, create = watched
    running = asyncio.create_task(informer.run())

    for number in range(5):
        await create(f"n{number}")
        await informer.resync()
        assert len(informer.objects) == number + 1

    running.cancel()


async def test_an_object_nested_past_the_recursion_limit_is_watched_and_listed(kube, watched):
    informer, changes, create = watched
    await informer.load()
    following = asyncio.create_task(informer.run())
    await create("deep")
    assert await changes.get() == (None, "deep")
    # Whoever may edit an object may write its managedFields, and the API server keeps them.
    fields = b'{"f:a":' * 3000 + b"{}" + b"}" * 3000
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    metadata = {"managedFields": [entry | {"fieldsV1": msgspec.Raw(fields)}]}

    assert fields in await kube.patch(f"{PATH}/deep", {"metadata": metadata, "data": {"1": "a"}})

    await asyncio.wait(
        [following, change := asyncio.create_task(changes.get())], return_when="FIRST_COMPLETED"
    )
    assert not following.done(), following.exception()
    following.cancel()
    assert change.result() == ("deep", "deep")
    informer.objects.clear()
    await informer.load()
    assert informer.only().data == {1: "a"}


async def test_a_version_that_cannot_be_read_is_not_a_removal(kube, watched):
    informer, changes, create = watched
    await create("kept", {"1": "good"})
    running = asyncio.create_task(informer.run())
    await changes.get()

    await kube.patch(f"{PATH}/kept", {"data": {"not-a-number": ""}})
    await create("later")
    assert await changes.get() == (None, "later")
    await informer.resync()

    assert informer.objects["default/kept"].data == {1: "good"}
    assert informer.unreadable == {"default/kept"}
    await kube.delete(f"{PATH}/kept")
    assert await changes.get() == ("kept", None)
    assert informer.unreadable == set()
    running.cancel()


async def test_an_object_on_which_the_handler_fails_spoils_only_itself(kube, watched):
    informer, _, create = watched
    await create("bad", {"0": ""})
    await create("good", {"1": ""})
    informer._on_change = lambda old, new: 1 / min(new.data)

    await informer.load()

    assert (list(informer.objects), informer.unreadable) == (["default/good"], {"default/bad"})
