"""A store that goes wrong under a live leader, with no reconnection to give it away."""

import asyncio
import secrets

import msgspec
import pytest

from gpuweave.shared import kept_keys
from gpuweave.shared.bus.kv import ABSENT, Bucket, StoreUnavailable
from gpuweave.shared.bus.receipts import Contents, Receipts
from gpuweave.shared.kept_keys import KeptKeys, Stamp
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.lease import Deposed, Leadership
from tests.support.world import eventually


class Note(Stamp, frozen=True):
    name: str
    text: str


def encoded(name, text, term=1):
    return msgspec.json.encode(Note(1, term, name, text))


class Writer:
    def __init__(self, bus, leadership):
        self.name = f"kept-{secrets.token_hex(4)}"
        self.bus = bus
        self.memory = {}
        self.bucket = Bucket(bus, self.name)
        self.other = Bucket(bus, self.name)
        self.keys = KeptKeys(self.bucket, leadership, str, self._encode)

    def _encode(self, name):
        return encoded(name, self.memory[name]) if name in self.memory else None

    async def set(self, **texts):
        self.memory = {name: text for name, text in (self.memory | texts).items() if text}
        for name in texts:
            await self.keys.commit(name)

    async def replace_store(self, *writes):
        """Each write is a key and its value."""
        await self.bus.nats.jetstream().delete_key_value(self.name)
        await self.other.open()
        for key, value in writes:
            await self.bus.nats.request(f"$KV.{self.name}.{key}", value, 5)

    async def is_stored(self):
        try:
            found = {key: await self.other.get(key) for key in await self.other.keys()}
        except StoreUnavailable:
            return False
        stored = {key: entry and entry.value for key, entry in found.items()}
        return stored == {name: self._encode(name) for name in self.memory}


@pytest.fixture
async def writer(bus, control_plane, monkeypatch):
    monkeypatch.setattr(kept_keys, "_CHECK_SECONDS", 0.1)
    async with await Kube.connect(control_plane.kubeconfig) as kube:
        leadership = Leadership(kube, "default", f"kept-{secrets.token_hex(4)}", seconds=600)
        await leadership.acquire()
        writer = Writer(bus, leadership)
        await writer.keys.load(Note, 1, lambda note: note.name)
        writer.running = asyncio.create_task(writer.keys.run())
        yield writer
        writer.running.cancel()
        await asyncio.gather(writer.running, return_exceptions=True)


async def test_a_deleted_bucket_comes_back_unasked(writer):
    await writer.set(a="1", b="1")
    await writer.bus.nats.jetstream().delete_key_value(writer.name)
    await eventually(writer.is_stored)


async def test_an_older_copy_is_brought_up_to_date_and_loses_what_was_removed(writer):
    await writer.set(a="1", gone="1")
    await writer.set(a="2", b="1", gone=None)
    await writer.replace_store(("a", encoded("a", "1")), ("gone", encoded("gone", "1")))
    await eventually(writer.is_stored)


async def test_an_older_copy_is_noticed_after_new_writes_have_passed_the_old_revision(writer):
    await writer.set(busy="0", quiet="old")
    await writer.set(quiet="new")
    await writer.replace_store(("busy", encoded("busy", "0")), ("quiet", encoded("quiet", "old")))
    for number in range(1, 4):
        await writer.set(busy=str(number))
    await eventually(writer.is_stored)


async def test_a_copy_that_lacks_only_a_removal_is_noticed(writer):
    await writer.set(gone="1", a="1")
    await writer.set(gone=None)
    await writer.replace_store(("gone", encoded("gone", "1")), ("a", encoded("a", "1")))
    await eventually(writer.is_stored)


async def test_a_late_write_of_an_earlier_leader_is_undone(writer):
    await writer.set(a="1")
    await writer.other.write("a", encoded("a", "stale", term=0), 1)
    await writer.other.write("ghost", encoded("ghost", "stale", term=0), ABSENT)
    await eventually(writer.is_stored)


async def test_a_later_term_under_a_revision_that_came_round_again_is_not_overwritten(writer):
    await writer.set(a="1")
    later = encoded("a", "later", term=2)
    await writer.replace_store(("a", later))
    for reconnected in writer.bus.on_reconnect:
        reconnected()

    writer.keys.schedule("a")

    with pytest.raises(ExceptionGroup) as failure:
        await asyncio.wait_for(writer.running, 20)
    assert failure.group_contains(Deposed)
    assert await writer.other.get("a") == (later, 1)


@pytest.mark.parametrize("then", ["2", None], ids=["changed", "removed"])
async def test_a_write_whose_reply_is_lost_leaves_nothing_behind(writer, then, monkeypatch):
    write = writer.bucket.write

    async def lose_reply(*arguments):
        monkeypatch.setattr(writer.bucket, "write", write)
        await write(*arguments)
        writer.memory = {"a": then} if then else {}
        raise StoreUnavailable("no reply")

    monkeypatch.setattr(writer.bucket, "write", lose_reply)
    await writer.set(a="1")
    assert await writer.is_stored()


async def test_a_sound_store_is_never_rewritten(writer, caplog):
    async def churn(name):
        for number in range(300):
            await writer.set(**{name: str(number) if number % 3 else None})

    await asyncio.gather(*map(churn, "abcdefgh"))
    assert "rewriting" not in caplog.text


@pytest.mark.parametrize(
    ("before", "meanwhile", "last", "sound"),
    [
        ([11, 12], [13, 14], 13, True),
        ([12, 11], [], 12, True),
        ([11, 12], [], 11, False),
        ([11, 11], [], 12, False),
        ([11], [13], 13, False),
        ([], [], 3, False),
    ],
)
def test_receipts_must_account_for_every_revision(before, meanwhile, last, sound):
    receipts = Receipts(10)
    for revision in before:
        receipts.wrote(revision)
    receipts.begin_check()
    for revision in meanwhile:
        receipts.wrote(revision)
    assert receipts.explain(Contents(5, last), 5) is sound


async def test_a_sweep_that_fails_is_repeated_without_the_rewrite(writer, caplog, monkeypatch):
    await writer.set(a="1")
    sweep = writer.keys.remove_strays

    async def time_out():
        monkeypatch.setattr(writer.keys, "remove_strays", sweep)
        raise StoreUnavailable("no reply")

    monkeypatch.setattr(writer.keys, "remove_strays", time_out)
    await writer.other.write("ghost", encoded("ghost", "stale", term=0), ABSENT)
    await eventually(writer.is_stored)
    assert caplog.text.count("rewriting") == 1
