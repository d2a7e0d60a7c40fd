"""A Cluster that is fed events, beside a model of cards and quotas in plain sums."""

from collections import Counter
from itertools import count
from typing import NamedTuple

import msgspec
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from gpuweave.shared.api import names
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.grant import encode_grant
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.pool import GPU_POOLS
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.api.request import GpuRequest, encode_request
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.pool_policies import PoolPolicies

MODELS = {"T4": (16_000, 65_000), "A100": (40_000, 312_000)}
"""MiB and GFLOPS."""
NODE_NAMES = st.sampled_from(["n0", "n1"])
CARDS = st.lists(st.sampled_from(["T4", "T4", "A100", "A100", "sick T4", None]), max_size=3)
PICK = st.integers(0, 11)


class Ask(NamedTuple):
    share: int = 0
    vram: int = 0
    gflops: int = 0
    count: int = 1

    @property
    def request(self):
        return GpuRequest(self.count, self.share, self.vram, self.gflops)

    def on(self, model):
        """MiB and thousandths of compute, on each card."""
        size, rating = MODELS[model]
        compute = self.share or -(-self.gflops * 1000 // rating)
        return self.vram or size * compute // 1000, compute

    def charge(self, model):
        vram, compute = self.on(model)
        size, rating = MODELS[model]
        return Counter(
            vram=vram * self.count,
            gflops=(self.gflops or compute * rating // 1000) * self.count,
            gpus=max(vram * 10**6 // size, compute * 1000) * self.count,
            pods=1,
        )


ASKS = st.sampled_from(
    [
        *(Ask(500), Ask(250), Ask(1000), Ask(333), Ask(500, count=2), Ask(1000, count=2)),
        *(Ask(vram=8000), Ask(vram=16_000), Ask(vram=20_000), Ask(gflops=32_500)),
    ]
)


class Held(NamedTuple):
    namespace: str
    node: str
    ask: Ask
    uuids: tuple[str, ...]


def model_of(uuid):
    return uuid.rpartition("-")[2]


def pick(items, index):
    return list(items)[index % len(items)]


class LedgerModel(RuleBasedStateMachine):
    """Nodes, cards and pods come and go. Each subclass adds its own way of granting."""

    def __init__(self):
        super().__init__()
        self.cluster, self.policies = Cluster(None, "system"), PoolPolicies()
        self.objects, self.serial = {}, count(1)
        self.nodes, self.cards, self.closed, self.percent = {}, {}, set(), 100
        self.pods, self.asks, self.held, self.quotas = {}, {}, {}, {}
        self.spoilers = {}
        """The node of each pod that keeps us off all its cards."""

    @property
    def fleet(self):
        return self.cluster.fleet

    def write(self, kind, key, body):
        """Stores or deletes an object, and hands the event over twice."""
        if body is not None:
            namespace, _, name = key.rpartition("/")
            given = {"name": name, "namespace": namespace, "creationTimestamp": ""}
            version = next(self.serial)
            stamps = {"resourceVersion": str(version), "generation": version}
            body = body | {"metadata": given | body.get("metadata", {}) | stamps}
        self.objects[kind, key] = body
        for _ in range(2):
            deliver(self.cluster, kind, key, body)

    def start_afresh(self, backwards):
        self.cluster, self.policies = Cluster(None, "system"), PoolPolicies()
        for (kind, key), body in list(self.objects.items())[:: -1 if backwards else 1]:
            deliver(self.cluster, kind, key, body)
        for uid in self.in_flight():
            self.forget(uid)

    def listed(self, node):
        return self.cards.get(node, {}) if node in self.nodes else {}

    def free(self, uuid):
        vram, compute = whole = MODELS[model_of(uuid)][0] * self.percent // 100, 10 * self.percent
        for held in self.held.values():
            if uuid in held.uuids:
                taken = whole if held.ask.share == 1000 else held.ask.on(model_of(uuid))
                vram, compute = vram - taken[0], compute - taken[1]
        return vram, compute

    def times_it_fits(self, ask, node, uuid):
        is_open = self.nodes[node] and node not in {*self.closed, *self.spoilers.values()}
        needs, free = ask.on(model_of(uuid)), self.free(uuid)
        if not (is_open and self.cards[node][uuid]) or needs[0] > MODELS[model_of(uuid)][0]:
            return 0
        if ask.share == 1000:
            return int(all(uuid not in held.uuids for held in self.held.values()))
        if min(free) < 0:
            return 0
        return min(left // need for left, need in zip(free, needs, strict=True) if need)

    def used(self, namespace):
        """What is really held, whether or not the cards are listed just now."""
        held = [held for held in self.held.values() if held.namespace == namespace]
        return sum((one.ask.charge(model_of(one.uuids[0])) for one in held), Counter())

    def is_certain(self, namespace):
        """A card that is not listed may count as more than was granted on it."""
        held = [held for held in self.held.values() if held.namespace == namespace]
        return all(uuid in self.listed(one.node) for one in held for uuid in one.uuids)

    def is_within_quota(self, namespace, ask, model):
        used, charge = self.used(namespace), ask.charge(model)
        return all(
            not charge[amount] or charge[amount] + (used[amount] if is_total else 0) <= most
            for (where, _), (amount, most, is_total) in self.quotas.items()
            if where == namespace
        )

    def approve(self, namespace, ask, placement):
        uuids = [part.uuid for part in placement.slices]
        [model] = set(map(model_of, uuids))
        assert len(set(uuids)) == ask.count
        assert {(part.vram_mib, part.compute_milli) for part in placement.slices} == {ask.on(model)}
        assert all(self.times_it_fits(ask, placement.node, uuid) for uuid in uuids)
        assert self.is_within_quota(namespace, ask, model)

    def grant(self, holder, ask):
        self.approve(holder.namespace, ask, holder)
        uuids = tuple(part.uuid for part in holder.slices)
        self.held[holder.id] = Held(holder.namespace, holder.node, ask, uuids)
        self.cluster.hold(holder)

    def add_two_nodes(self, first):
        for name, cards in (("n0", ["T4", *first[1:]]), ("n1", ["A100", "A100"])):
            self.set_node(name, True)
            self.set_cards(name, cards)

    @rule(name=NODE_NAMES, ready=st.sampled_from([True, True, False, None]))
    def set_node(self, name, ready):
        self.nodes.pop(name, None)
        if ready is None:
            return self.write(NODES, name, None)
        self.nodes[name] = ready
        conditions = [{"type": "Ready", "status": str(ready)}]
        return self.write(NODES, name, {"status": {"conditions": conditions}})

    @rule(name=NODE_NAMES, cards=CARDS)
    def set_cards(self, name, cards):
        specs = [
            {
                "uuid": f"GPU-{name}-{index}-{model}",
                "index": index,
                "model": model,
                "vramMiB": MODELS[model][0],
                "healthy": card == model,
            }
            for index, card in enumerate(cards)
            if card and (model := card.split()[-1])
        ]
        self.cards[name] = {spec["uuid"]: spec["healthy"] for spec in specs}
        self.write(GPU_NODES, name, {"spec": {"gpus": specs}} if cards else None)

    def oversubscribe(self, percent):
        self.percent = percent
        rates = {"vramPercent": percent, "tflopsPercent": percent}
        self.write(GPU_POOLS, "default", {"spec": {"oversubscription": rates}})

    def limit(self, namespace, name, spec, meaning):
        self.quotas.pop((namespace, name), None)
        if spec:
            self.quotas[namespace, name] = meaning
        self.write(GPU_QUOTAS, f"{namespace}/{name}", {"spec": spec} if spec else None)

    def create(self, namespace, ask, annotations=(), name=None, **spec):
        """A pod of the same name is replaced, as across a gap in the watch."""
        uid = f"uid-{next(self.serial)}"
        name = name or uid
        for old, pod in list(self.pods.items()):
            if (pod["metadata"]["namespace"], pod["metadata"]["name"]) == (namespace, name):
                self.forget(old)
                del self.pods[old]
        self.asks[uid] = ask
        self.pods[uid] = {
            "metadata": {
                "namespace": namespace,
                "name": name,
                "uid": uid,
                "creationTimestamp": self.now(),
                "annotations": {names.REQUEST: encode_request(ask.request), **dict(annotations)},
            },
            "spec": {"schedulerName": names.SCHEDULER, "containers": [{"name": "a"}], **spec},
            "status": {},
        }
        self.publish(uid)
        return uid

    def now(self):
        return f"{next(self.serial):06}"

    def key(self, uid):
        return "{namespace}/{name}".format(**self.pods[uid]["metadata"])

    def publish(self, uid):
        self.write(PODS, self.key(uid), msgspec.to_builtins(self.pods[uid]))

    def stored(self, uid):
        return self.cluster.pods.objects[self.key(uid)]

    def forget(self, uid):
        self.held.pop(uid, None)
        self.spoilers.pop(uid, None)

    def in_flight(self):
        return [
            u for u, pod in self.pods.items() if u in self.held and "nodeName" not in pod["spec"]
        ]

    def bind(self, uid):
        pod, holder = self.pods[uid], self.fleet.holders[uid]
        pod["spec"]["nodeName"] = holder.node
        pod["metadata"]["annotations"][names.ALLOCATION] = encode_grant(holder.slices)
        bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": self.now()}
        pod["status"]["conditions"] = [bound]
        self.publish(uid)

    @precondition(in_flight)
    @rule(index=PICK, lands=st.sampled_from([True, True, False]))
    def a_bind_ends(self, index, lands):
        uid = pick(self.in_flight(), index)
        if lands:
            self.bind(uid)
        else:
            self.forget(uid)
            self.cluster.release(uid)

    @precondition(lambda self: self.pods)
    @rule(index=PICK, how=st.sampled_from(["edited", "terminating", "Succeeded", "Failed", "gone"]))
    def a_pod_changes(self, index, how):
        uid = pick(self.pods, index)
        pod = self.pods[uid]
        if how == "gone":
            self.write(PODS, self.key(uid), None)
            self.forget(uid)
            del self.pods[uid]
            return
        if how == "terminating":
            pod["metadata"]["deletionTimestamp"] = self.now()
        elif how != "edited":
            pod["status"].setdefault("phase", how)
            self.forget(uid)
        self.publish(uid)

    @invariant()
    def the_fleet_agrees(self):
        self.check(self.fleet)

    def check(self, fleet):
        assert fleet.holders.keys() == self.held.keys() | self.spoilers.keys()
        in_use = {held.node for held in self.held.values()}.union(self.spoilers.values())
        assert fleet.nodes.keys() == self.nodes.keys() | self.closed | in_use
        assert fleet.open.sum() == sum(r for n, r in self.nodes.items() if n not in self.closed)
        for name, node in fleet.nodes.items():
            free = [self.free(uuid) for uuid in self.listed(name)]
            columns = (
                fleet.card_vram[:, node.row].tolist(),
                fleet.card_compute[:, node.row].tolist(),
            )
            assert list(zip(node.free_vram, node.free_compute, strict=True)) == free
            assert list(zip(*columns, strict=True)) == free + [(0, 0)] * (
                len(columns[0]) - len(free)
            )
            assert bool(node.other_owner) == (name in self.spoilers.values())


def deliver(cluster, kind, key, body):
    informer = next(each for each in cluster.informers if each._path == kind.path())
    informer._store(key, body and msgspec.convert(body, informer._type))
