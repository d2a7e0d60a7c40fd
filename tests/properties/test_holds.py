"""No port or slot is given twice, through a lagging watch, expiry and takeovers from old copies."""

from itertools import count
from typing import NamedTuple

import msgspec
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from gpuweave.services.pod_counter.slots import free_slot, settled_count, slot_of
from gpuweave.services.port_allocator.choice import CLUSTER, Chooser, port_of
from gpuweave.shared.api import names
from gpuweave.shared.holds.book import Book, Hold, HoldKey
from gpuweave.shared.holds.pods import TaggedPod
from tests.properties.ledger_model import PICK, pick
from tests.support.properties import examples

POD_NAMES = st.sampled_from(["", "db-0", "db-1"])
LEASE = 3


class Entry(NamedTuple):
    kind: str
    group: str
    number: int
    name: str
    """Of its pod. Empty for a claim, and while the name is still to be generated."""
    until: int = 0


class HoldsModel(RuleBasedStateMachine):
    """Pods are known by their admission's tag, which also serves as their UID."""

    def __init__(self):
        super().__init__()
        self.now, self.serial = 0, count(1)
        self.leased, self.creating, self.copies = {}, {}, [[]]
        self.pods, self.seen, self.events = {}, {}, []
        self.open(Book())

    def open(self, book):
        self.book = book

    def holding(self, pods):
        return {uid: entry for uid, (entry, state) in pods.items() if state in self.holding_states}

    def known(self):
        return [*self.leased.values(), *self.holding(self.seen).values()]

    def shareable(self, group, name):
        """The numbers that only pods of this name have."""
        entries = [entry for entry in self.known() if entry.group == group]
        others = {entry.number for entry in entries if not name or entry.name != name}
        return {entry.number for entry in entries} - others

    def take(self, id_, kind, group, number, name=""):
        self.leased[id_] = entry = Entry(kind, group, number, name, self.now + LEASE)
        if kind == "admission":
            self.creating[id_] = entry
        self.book.put(
            Hold(kind, "ns", id_, group, number, name, None, next(self.serial), entry.until)
        )

    @precondition(lambda self: self.leased)
    @rule(index=PICK, renew=st.booleans())
    def a_hold_is_renewed_or_released(self, index, renew):
        id_ = pick(self.leased, index)
        key = HoldKey("ns", id_)
        if renew:
            self.leased[id_] = self.leased[id_]._replace(until=self.now + LEASE)
            self.book.put(
                msgspec.structs.replace(self.book.leased[key], expires_at=self.now + LEASE)
            )
        elif id_ not in self.pods:
            self.end(id_)
            self.book.drop(key)

    def end(self, id_):
        del self.leased[id_]
        self.creating.pop(id_, None)
        self.book.drop(HoldKey("ns", id_))

    @rule(seconds=st.integers(1, 2))
    def time_passes(self, seconds):
        self.now += seconds
        self.copies.append(self.stored())
        for kind in ("claim", "admission"):
            due = {id_ for id_, e in self.leased.items() if e.kind == kind and e.until <= self.now}
            assert {hold.id for hold in self.book.expired(kind, self.now)} == due
            for id_ in sorted(due - self.pods.keys()):
                self.end(id_)

    @precondition(lambda self: self.creating)
    @rule(index=PICK, lag=st.booleans())
    def the_api_server_stores_a_pod(self, index, lag):
        entry = self.creating.pop(tag := pick(self.creating, index))
        if all(entry.name != other.name for other, _ in self.pods.values()):
            self.change(tag, (entry._replace(kind="pod", name=entry.name or tag), "live"), lag)

    @precondition(lambda self: self.pods)
    @rule(index=PICK, lag=st.booleans(), state=st.sampled_from(["gone", "terminating", "finished"]))
    def a_pod_ends(self, index, state, lag):
        entry, was = self.pods[uid := pick(self.pods, index)]
        if state == "gone" or was != "finished":
            self.change(uid, (entry, state), lag)

    def change(self, uid, pod, lag):
        self.pods[uid] = pod
        if pod[1] == "gone":
            del self.pods[uid]
        self.events.append((uid, pod))
        while self.events and not lag:
            self.the_watch_brings_an_event()

    @precondition(lambda self: self.events)
    @rule()
    def the_watch_brings_an_event(self):
        uid, pod = self.events.pop(0)
        self.seen[uid] = pod
        self.leased.pop(uid, None)
        for _ in range(2):
            self.show(uid, *pod)

    def show(self, uid, entry, state):
        metadata = {
            "namespace": "ns",
            "name": entry.name,
            "uid": uid,
            "labels": {names.TAG_LABEL: uid},
            "annotations": {
                names.PORT: str(entry.number),
                names.SLOT: f"{entry.group}/{entry.number}",
            },
            "deletionTimestamp": "now" if state == "terminating" else None,
        }
        status = {"phase": "Failed" if state == "finished" else "Running"}
        pod = msgspec.convert({"metadata": metadata, "status": status}, TaggedPod)
        self.book.see_pod(uid, pod.tag, None if state == "gone" else self.hold_of(pod))

    def stored(self):
        return [msgspec.json.encode(hold) for hold in self.book.leased.values()]

    @rule(index=PICK, copy=st.sampled_from(["current", "older", "both"]))
    def a_new_leader_takes_over(self, index, copy):
        """With "both", deletions from the store were lost."""
        older = [] if copy == "current" else pick(self.copies, index)
        values = older + ([] if copy == "older" else self.stored())
        stored = {hold.id: hold for hold in (msgspec.json.decode(v, type=Hold) for v in values)}
        self.open(Book())
        self.seen, self.events, self.copies = dict(self.pods), [], [[]]
        for uid, pod in self.pods.items():
            self.show(uid, *pod)

        self.book.restore(stored.values(), {HoldKey("ns", uid) for uid in self.pods})

        before, self.leased = self.leased, {}
        for hold in sorted(stored.values(), key=lambda hold: hold.taken_at, reverse=True):
            rivals = [e for e in self.known() if (e.group, e.number) == (hold.group, hold.number)]
            if hold.id not in self.pods and all(hold.pod and e.name == hold.pod for e in rivals):
                until = hold.expires_at
                self.leased[hold.id] = Entry(hold.kind, hold.group, hold.number, hold.pod, until)
        if copy == "current":
            assert before.keys() - self.leased.keys() <= self.pods.keys()
        # A pod whose admission was lost is left to the allocator, which has the last word.
        self.creating = {tag: e for tag, e in self.creating.items() if tag in self.leased}

    @invariant()
    def the_book_agrees(self):
        holds = [(h.kind, h.group, h.number, h.pod) for h in self.book.holds.values()]
        assert sorted(holds) == sorted(entry[:4] for entry in self.known())

    @invariant()
    def no_number_can_come_to_two_holders(self):
        claims = {id_: entry for id_, entry in self.leased.items() if entry.kind == "claim"}
        owners = {}
        for id_, entry in (claims | self.creating | self.holding(self.pods)).items():
            owner = entry.name or id_
            assert owners.setdefault((entry.group, entry.number), owner) == owner


class Counter(HoldsModel):
    holding_states = ("live",)
    hold_of = staticmethod(slot_of)

    @rule(
        owner=st.sampled_from("oop"),
        replicas=st.sampled_from([3, 2, 4, 1, 0]),
        pods=st.lists(POD_NAMES | st.none(), min_size=1, max_size=3),
    )
    def slots_are_asked_for(self, owner, replicas, pods):
        """None stands for a claim."""
        for name in pods:
            taken = {entry.number for entry in self.known() if entry.group == owner}
            expected = min(self.shareable(owner, name) or {*range(len(taken) + 1)} - taken)

            slot = free_slot(self.book, owner, replicas, "ns", name or "")

            assert slot == (expected if len(taken | {expected}) <= replicas else None)
            if slot is not None:
                kind = "claim" if name is None else "admission"
                self.take(f"id-{next(self.serial)}", kind, owner, slot, name or "")

    @invariant()
    def admissions_are_not_settled(self):
        settled = {e.number for e in self.known() if e.group == "o" and e.kind != "admission"}
        assert settled_count(self.book, "o") == len(settled)


class Ports(HoldsModel):
    holding_states = ("live", "terminating")
    hold_of = staticmethod(port_of)

    def open(self, book):
        self.book, self.chooser = book, Chooser(book)

    @rule(
        askers=st.lists(POD_NAMES | st.sampled_from([None, "n1", "n2"]), min_size=1, max_size=3),
        ports=st.sampled_from([range(1, 5), range(1, 3), range(3, 7)]),
        in_use=st.sampled_from([(), (1,), (2, 3)]),
    )
    def ports_are_asked_for(self, askers, ports, in_use):
        """By pods, and by claims for the cluster (None) or a node. The settings keep changing."""
        for asker in askers:
            is_claim = asker in (None, "n1", "n2")
            group, name = (asker or CLUSTER, "") if is_claim else (CLUSTER, asker)
            barred = {e.number for e in self.known() if not group or e.group in (group, CLUSTER)}
            free = set(ports) - barred - set(in_use)

            port = self.book.namesakes_number(CLUSTER, "ns", name)
            assert port == min(self.shareable(CLUSTER, name), default=None)
            if port is None:
                port = self.chooser.choose(group, ports, in_use)
                assert port in free if free else port is None
            if port is not None:
                kind = "claim" if is_claim else "admission"
                self.take(f"id-{next(self.serial)}", kind, group, port, name)


TestCounter, TestPorts = Counter.TestCase, Ports.TestCase
TestCounter.settings = TestPorts.settings = examples(40, stateful_step_count=40)
