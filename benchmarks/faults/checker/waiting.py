"""Once a run has settled, no pod waits that plainly fits.

A gang fits plainly only if no choice of places for some members can shut out the others.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from benchmarks.faults.checker.asks import Ask
from benchmarks.faults.checker.cards import Cards, why_closed
from benchmarks.faults.checker.gangs import Gang
from benchmarks.faults.checker.holders import Pod
from benchmarks.faults.checker.objects import Card
from benchmarks.faults.checker.quotas import NOTHING, Amounts, Quotas, cost
from benchmarks.faults.checker.tokens import Tokens, cluster_ports, host_ports, node_ports, slots
from benchmarks.faults.checker.verdict import Promise, Verdict

_KUBELET_MAX_PODS = 110


class _Place(NamedTuple):
    node: str
    pods: int
    """How many such pods it certainly has room for."""
    cost: Amounts


class Room:
    """What is free at one revision."""

    def __init__(self, pods: Collection[Pod], cards: Cards, quotas: Quotas, tokens: Tokens) -> None:
        self._pods = pods
        self._cards = cards
        self._quotas = quotas
        self._tokens = tokens
        self._places: dict[Ask | None, list[_Place]] = {}
        bound = Counter(pod.node for pod in pods if not pod.ended)
        self._pod_room = {
            name: int(node.status.allocatable.get("pods", _KUBELET_MAX_PODS)) - bound[name]
            for name, node in cards.nodes.items()
            if not why_closed(node) and all(t.key == "nvidia.com/gpu" for t in node.spec.taints)
        }

    def judge(self, gangs: dict[str, Gang], verdict: Verdict) -> None:
        alone = [pod for pod in self._pods if pod.waits and pod.gang is None]
        for key, gang in gangs.items():
            members = sorted(gang.waiting, key=lambda pod: pod.created)
            needed = gang.size - len(gang.running)
            if needed <= 0:
                alone += members
            elif len(members) >= needed and self._gang_fits(members, needed):
                sentence = f"{needed} members of {key} wait, though they fit. {_excuse(members[0])}"
                verdict.broke(Promise.PROGRESS, sentence)
            elif members:
                verdict.saw("gangs that rightly waited once settled")
        for pod in alone:
            if node := self._node_for(pod):
                sentence = f"{pod.key} waits, though it fits {node}. {_excuse(pod)}"
                verdict.broke(Promise.PROGRESS, sentence)
            else:
                verdict.saw("pods that rightly waited once settled")

    def _node_for(self, pod: Pod) -> str | None:
        if not self._tokens_free([pod]):
            return None
        for place in self._places_for(pod):
            if pod.ask is None or self._quotas.allows(pod.namespace, place.cost):
                return place.node
        return None

    def _gang_fits(self, members: Sequence[Pod], needed: int) -> bool:
        first = members[0]
        alike = all(
            pod.ask == first.ask
            and pod.first.spec.node_selector == first.first.spec.node_selector
            and len(host_ports(pod)) == len(cluster_ports(pod))
            for pod in members
        )
        if not self._tokens_free(members):
            return False
        dearest = NOTHING
        for pod in members[:needed] if alike else members:
            room: dict[str, int] = {}
            places = list(self._places_for(pod))
            for place in places:
                room[place.node] = max(room.get(place.node, 0), place.pods if alike else 1)
            if sum(room.values()) < (needed if alike else len(members)):
                return False
            dearest = dearest.plus(Amounts(*map(max, zip(*(p.cost for p in places), strict=True))))
        return dearest == NOTHING or self._quotas.allows(first.namespace, dearest)

    def _tokens_free(self, pods: Sequence[Pod]) -> bool:
        wanted = [token for pod in pods for token in cluster_ports(pod) + slots(pod)]
        return len(set(wanted)) == len(wanted) and self._tokens.holders.keys().isdisjoint(wanted)

    def _places_for(self, pod: Pod) -> Iterator[_Place]:
        if pod.ask not in self._places:
            self._places[pod.ask] = [
                place
                for node, room in self._pod_room.items()
                if room > 0
                for place in self._places_on(node, room, pod.ask)
            ]
        selector = pod.first.spec.node_selector.items()
        for place in self._places[pod.ask]:
            labels = self._cards.nodes[place.node].metadata.labels.items()
            ports = node_ports(pod, place.node)
            if selector <= labels and self._tokens.holders.keys().isdisjoint(ports):
                yield place

    def _places_on(self, node: str, pod_room: int, ask: Ask | None) -> Iterator[_Place]:
        if ask is None:
            yield _Place(node, pod_room, NOTHING)
            return
        kinds: dict[tuple[str, int], dict[Card, int]] = defaultdict(dict)
        for card in self._cards.inventories[node].now.values():
            room = self._cards.loads[node, card.uuid].room_for(ask.on(card), card)
            if card.healthy and room:
                kinds[card.model, card.vram][card] = room
        for rooms in kinds.values():
            # How many pods of several cards fit depends on the pairing, so count one a card.
            pods = sum(rooms.values()) if ask.cards == 1 else len(rooms) // ask.cards
            if pods:
                parts = [(ask.on(card), card) for card in list(rooms)[: ask.cards]]
                yield _Place(node, min(pods, pod_room), cost(parts))


def _excuse(pod: Pod) -> str:
    said = [c.message for c in pod.latest.status.conditions if c.type == "PodScheduled"]
    return f"The scheduler says: {said[0]}" if said else "The scheduler says nothing"
