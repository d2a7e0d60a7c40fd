"""A node as placement sees it: what it is, apart from who runs on it."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpuweave.shared.api.card_models import ModelTable
from gpuweave.shared.api.gpu_node import CardSpec, GpuNode
from gpuweave.shared.api.names import BOUGHT_FOR
from gpuweave.shared.api.node import RELEASED, Node, Taint, is_released, plugin_resource
from gpuweave.shared.api.pool import DEFAULT, Oversubscription
from gpuweave.shared.api.quantity import resource_amount
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.pools import PoolTerms

# A claim takes one for each card. The bound keeps a node's ledger entry within one message.
CLAIM_SLOTS = "claim slots"
_CLAIM_SLOTS_PER_NODE = 512
# The kubelet's default, for a Node that was written by hand without one.
_DEFAULT_PODS = 110


class CardKind(Struct, frozen=True, gc=False, cache_hash=True):
    model: str
    vram_mib: int
    gflops: int = 0
    """0 where the model's compute is unknown."""
    oversubscription: Oversubscription = Oversubscription()

    @property
    def vram_room(self) -> int:
        """What all grants on the card may add up to."""
        return self.vram_mib * self.oversubscription.vram_percent // 100

    @property
    def compute_room(self) -> int:
        return WHOLE_CARD * self.oversubscription.tflops_percent // 100


class Card(Struct, frozen=True, gc=False):
    uuid: str
    index: int
    kind: CardKind
    healthy: bool = True
    link: int | str | None = None
    numa: int | None = None
    twin: str = ""
    """Another node that lists this card and owns it. The card then counts as unhealthy."""


class Machine(Struct, frozen=True, gc=False):
    name: str
    allocatable: dict[str, int]
    """CPU in thousandths, all else in units."""
    cards: tuple[Card, ...] = ()
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    cordoned: bool = False
    pool: str = DEFAULT
    policy: str = "pack"
    """That of its pool."""
    has_dra_driver: bool = False
    dra_claim: str = ""
    """A ResourceClaim that holds one of its cards."""
    agent_trouble: str = ""
    """Why its agent cannot vouch for the cards."""
    bought_for: str = ""

    @property
    def other_owner(self) -> str:
        """Why the cards are not ours to grant, whoever runs on the node."""
        if is_released(self.labels):
            return RELEASED
        if self.has_dra_driver:
            return "a DRA driver advertises its cards"
        if resource := plugin_resource(self.allocatable):
            return f"a device plugin advertises {resource}"
        if self.dra_claim:
            return f"the ResourceClaim {self.dra_claim} holds a card"
        return self.agent_trouble


def machine_of(
    node: Node,
    gpu_node: GpuNode | None,
    table: ModelTable,
    pool: PoolTerms,
    owners: Mapping[str, str],
    *,
    has_dra_driver: bool,
    dra_claim: str,
    agent_trouble: str = "",
) -> Machine:
    """`owners` gives the node of each card that several list."""
    name = node.metadata.name
    specs = sorted(gpu_node.spec.gpus, key=lambda spec: spec.index) if gpu_node else []
    twins = {uuid: owner for uuid, owner in owners.items() if owner != name}
    amounts = {key: resource_amount(key, text) for key, text in node.status.allocatable.items()}
    return Machine(
        name=name,
        allocatable={"pods": _DEFAULT_PODS, **amounts, CLAIM_SLOTS: _CLAIM_SLOTS_PER_NODE},
        cards=tuple(_card(spec, table, pool, twins.get(spec.uuid, "")) for spec in specs),
        labels=node.metadata.labels,
        taints=node.spec.taints,
        ready=all(c.status == "True" for c in node.status.conditions if c.type == "Ready"),
        cordoned=node.spec.unschedulable,
        pool=pool.name,
        policy=pool.policy,
        has_dra_driver=has_dra_driver,
        dra_claim=dra_claim,
        agent_trouble=agent_trouble,
        bought_for=node.metadata.annotations.get(BOUGHT_FOR, ""),
    )


def card_kind(spec: CardSpec, table: ModelTable) -> CardKind:
    tflops = spec.tflops or table.tflops(spec.model) or 0
    return CardKind(spec.model, spec.vram_mib, round(tflops * 1000))


def _card(spec: CardSpec, table: ModelTable, pool: PoolTerms, twin: str) -> Card:
    kind = replace(card_kind(spec, table), oversubscription=pool.oversubscription)
    return Card(spec.uuid, spec.index, kind, spec.healthy and not twin, spec.link, spec.numa, twin)
