"""No grant passes a card's room or a quota, and none is withheld that the model would give."""

import msgspec
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from gpuweave.services.gpu_allocator.records import NodeRecord, encode_record
from gpuweave.shared.api import names
from gpuweave.shared.placement.allowance import amounts_held
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.demand import Demand, demand_of
from gpuweave.shared.placement.holder import Claim, claim_holder, claim_id, pod_holder
from gpuweave.shared.placement.usage import tallies
from tests.properties.ledger_model import (
    ASKS,
    CARDS,
    MODELS,
    NODE_NAMES,
    PICK,
    Ask,
    LedgerModel,
    model_of,
    pick,
)
from tests.support.builders import fleet_of, holder, machine
from tests.support.properties import examples

NAMESPACES = st.sampled_from(["a", "a", "a", "b"])
QUOTAS = st.sampled_from(
    [
        *(({"total": {"tflops": str(n)}}, ("gflops", n * 1000, True)) for n in (65, 200, 312)),
        *(({"total": {"gpus": str(n / 2)}}, ("gpus", n * 500_000, True)) for n in (0, 2, 3)),
        *(({"total": {"vram": f"{n}Mi"}}, ("vram", n, True)) for n in (16_000, 40_000)),
        *(({"total": {"pods": n}}, ("pods", n, True)) for n in (1, 3)),
        ({"single": {"vram": "16000Mi"}}, ("vram", 16_000, False)),
        ({"single": {"tflops": "65"}}, ("gflops", 65_000, False)),
        (None, None),
    ]
)


class Granting(LedgerModel):
    def __init__(self):
        super().__init__()
        self.claims = {}

    def decide(self, namespace, ask, demand):
        placement = place(self.fleet, demand, self.policies)
        if placement is None and self.is_certain(namespace):
            for node in self.nodes:
                fitting = [
                    model_of(u) for u in self.listed(node) if self.times_it_fits(ask, node, u)
                ]
                for model in MODELS:
                    has_room = fitting.count(model) >= ask.count
                    assert not (has_room and self.is_within_quota(namespace, ask, model))
        return placement

    @initialize(cards=CARDS, asks=st.lists(ASKS, min_size=1, max_size=2), quota=QUOTAS)
    def start(self, cards, asks, quota):
        self.add_two_nodes(cards)
        self.a_claim_is_made_or_renewed("b", "x", Ask(1000))
        self.limit("a", "q", *quota)
        self.pods_come("a", asks, 0)

    @invariant()
    def a_small_claim_would_be_decided_rightly(self):
        ask = Ask(250)
        if placement := self.decide("a", ask, Demand(gpu=ask.request, payer="a")):
            self.approve("a", ask, placement)

    @rule(namespace=NAMESPACES, asks=st.lists(ASKS, min_size=1, max_size=3), name=PICK)
    def pods_come(self, namespace, asks, name):
        for serial, ask in enumerate(asks, name):
            uid = self.create(namespace, ask, name=f"p{serial}")
            pod = self.stored(uid)
            if placement := self.decide(namespace, ask, demand_of(pod)):
                self.grant(pod_holder(pod, placement.node, placement.slices), ask)
                if serial % 2:
                    self.bind(uid)

    @rule(namespace=NAMESPACES, name=st.sampled_from("xy"), ask=ASKS)
    def a_claim_is_made_or_renewed(self, namespace, name, ask):
        terms = Claim(float(next(self.serial)), "terms", ask.share == 1000, ask.gflops or None)
        if old := self.claims.get(claim_id(namespace, name)):
            terms = msgspec.structs.replace(old.claim, expires_at=terms.expires_at)
            self.claims[old.id] = claim_holder(namespace, name, old.node, old.slices, terms)
            self.cluster.hold(self.claims[old.id])
        elif placement := self.decide(namespace, ask, Demand(gpu=ask.request, payer=namespace)):
            claim = claim_holder(namespace, name, placement.node, placement.slices, terms)
            self.claims[claim.id] = claim
            self.grant(claim, ask)

    @precondition(lambda self: self.claims)
    @rule(index=PICK)
    def a_claim_is_released_twice(self, index):
        claim = self.claims.pop(pick(self.claims, index))
        self.forget(claim.id)
        self.cluster.release(claim.id)
        self.cluster.release(claim.id)

    @rule(backwards=st.booleans())
    def a_new_leader_rebuilds(self, backwards):
        """From the API's objects in any order, and the claims in the stored records."""
        old, in_flight, records = self.fleet, self.in_flight(), self.records()
        self.start_afresh(backwards)
        for record in records:
            for claim in record.claim_holders(latest=1e9):
                self.cluster.hold(claim)
            if record.closed_until:
                self.cluster.set_closed(record.node, True)
        assert self.fleet.holders == {k: h for k, h in old.holders.items() if k not in in_flight}
        assert self.fleet.facts.limits == old.facts.limits

    def records(self):
        values = (encode_record(n, 1, 9.0 if n.closed else None) for n in self.fleet.nodes.values())
        return [msgspec.json.decode(value, type=NodeRecord) for value in values]

    @invariant()
    def the_records_have_every_grant(self):
        records = self.records()
        assert {c.id: c for record in records for c in record.claim_holders(1e9)} == self.claims
        pods = {hold.uid for record in records for hold in record.pods}
        assert pods == self.held.keys() - self.claims.keys()


class Ledger(Granting):
    def limit(self, *_):
        """Only the cards limit it."""

    @rule(percent=st.sampled_from([100, 150]))
    def the_pool_changes(self, percent):
        self.oversubscribe(percent)

    @rule(name=NODE_NAMES)
    def a_node_is_closed_or_opened(self, name):
        self.closed ^= {name}
        self.cluster.set_closed(name, name in self.closed)

    @rule(node=NODE_NAMES, is_ours=st.booleans())
    def a_pod_holds_what_we_cannot_tell(self, node, is_ours):
        plugin = {"name": "a", "resources": {"requests": {names.NATIVE_GPU: "1"}}}
        spec = {} if is_ours else {"schedulerName": "other", "containers": [plugin]}
        uid = self.create("a", Ask(1), {names.ALLOCATION: "?"}, nodeName=node, **spec)
        self.spoilers[uid] = node


class Quota(Granting):
    @rule(namespace=NAMESPACES, name=st.sampled_from("qr"), quota=QUOTAS)
    def a_quota_changes(self, namespace, name, quota):
        self.limit(namespace, name, *quota)

    @invariant()
    def the_totals_agree(self):
        for namespace in "ab":
            rows = [tally for where, _, tally in tallies(self.fleet) if where == namespace]
            used = self.used(namespace)
            for at, amount in enumerate(("vram", "gflops", "gpus", "pods")):
                counted = sum(row[at] for row in rows)
                assert counted >= used[amount], amount
                assert counted == used[amount] or not self.is_certain(namespace), amount


@pytest.mark.parametrize(
    ("was_seen", "gflops", "gpus"), [(True, 32_500, 500_000), (False, 1_250_000, 1_000_000)]
)
def test_a_card_that_is_not_listed_frees_no_quota(was_seen, gflops, gpus):
    fleet = fleet_of(machine(cards=int(was_seen)), half := holder(vram=1, compute=500))

    fleet.set_machine("n1", machine(cards=0))
    fleet.set_machine("n1", None)

    held = amounts_held(half, fleet.nodes["n1"])
    assert (held.gflops, held.gpus) == (gflops, gpus)


TestLedger, TestQuota = Ledger.TestCase, Quota.TestCase
TestLedger.settings = TestQuota.settings = examples(40, stateful_step_count=30)
