"""Works out a pool's status."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import asdict

from gpuweave.services.controller.view import FleetView
from gpuweave.shared.api.meta import Condition
from gpuweave.shared.api.pool import DEFAULT, GpuPool, GpuPoolSpec
from gpuweave.shared.api.pool_status import Amount, GpuPoolStatus, Totals
from gpuweave.shared.kube.conditions import condition
from gpuweave.shared.placement.pools import Pools

READY, OVERLAP = "Ready", "Overlap"
UPDATING = "Updating"
"""A reason that passes by itself."""
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_MOST_NAMED = 5


@dataclass
class Members:
    """The nodes with cards that one pool has."""

    nodes: int = 0
    cards: list[Amount] = field(default_factory=list)
    granted: list[Amount] = field(default_factory=list)
    contested: list[tuple[str, list[str]]] = field(default_factory=list)
    """Each node that this pool and another claim, with the claimants. The first has it."""


def census(view: FleetView, pools: Pools) -> dict[str, Members]:
    members: dict[str, Members] = defaultdict(Members)
    for node, machine in view.machines.items():
        if kinds := [card.kind for card in machine.cards if not card.twin]:
            claimants = pools.selecting(machine.labels)
            own = members[claimants[0]]
            own.nodes += 1
            own.cards += (Amount(kind.vram_mib, kind.gflops / 1000) for kind in kinds)
            own.granted += (Amount(use.vram_mib, use.tflops) for _, use in view.uses(node))
            for name in claimants if len(claimants) > 1 else ():
                members[name].contested.append((node, claimants))
    return members


def pool_status(pool: GpuPool, members: Members, templates: Collection[str]) -> GpuPoolStatus:
    before = pool.status.conditions if pool.status else ()
    ratios, capacity = pool.spec.oversubscription, _sum(members.cards)
    totals = Totals(
        nodes=members.nodes,
        cards=len(members.cards),
        capacity=capacity,
        virtual_capacity=Amount(
            sum(card.vram_mib * ratios.vram_percent // 100 for card in members.cards),
            round(capacity.tflops * ratios.tflops_percent / 100, 3),
        ),
        granted=_sum(members.granted),
    )
    reason, problem = _problem(pool.spec, templates)
    shared = [
        f"{node} is in {first}, and also selected by {', '.join(others)}"
        for node, (first, *others) in sorted(members.contested)
    ]
    conditions = (
        condition(before, READY, not problem, reason, problem),
        condition(
            before, OVERLAP, bool(shared), "NodesShared" if shared else "NoOverlap", listed(shared)
        ),
        *(other for other in before if other.type not in (READY, OVERLAP)),
    )
    generation = pool.metadata.generation
    return GpuPoolStatus(**asdict(totals), observed_generation=generation, conditions=conditions)


def sum_totals(parts: Sequence[Totals]) -> Totals:
    return Totals(
        nodes=sum(part.nodes for part in parts),
        cards=sum(part.cards for part in parts),
        capacity=_sum([part.capacity for part in parts]),
        virtual_capacity=_sum([part.virtual_capacity for part in parts]),
        granted=_sum([part.granted for part in parts]),
    )


def warnings(status: GpuPoolStatus | None) -> set[tuple[str, str]]:
    """The reason and message of each condition that is not as it should be."""
    conditions: Iterable[Condition] = status.conditions if status else ()
    bad = ((READY, "False"), (OVERLAP, "True"))
    lasting = (c for c in conditions if c.reason != UPDATING)
    return {(c.reason, c.message) for c in lasting if (c.type, c.status) in bad}


def listed(sentences: Sequence[str]) -> str:
    more = len(sentences) - _MOST_NAMED
    return "; ".join(sentences[:_MOST_NAMED]) + f"; and {more} more" * (more > 0)


def _problem(spec: GpuPoolSpec, templates: Collection[str]) -> tuple[str, str]:
    for requirement in spec.node_selector.match_expressions if spec.node_selector else ():
        if requirement.operator not in _OPERATORS:
            fix = f"write one of {', '.join(_OPERATORS)}"
            return (
                "InvalidSelector",
                f"the operator {requirement.operator!r} matches no node: {fix}",
            )
    if (template := spec.scheduling_config_template) not in (DEFAULT, *templates):
        return "TemplateMissing", (
            f"there is no SchedulingConfigTemplate {template!r}, so the default policy applies: "
            "create it, or name another"
        )
    return READY, ""


def _sum(amounts: Sequence[Amount]) -> Amount:
    return Amount(sum(a.vram_mib for a in amounts), round(sum(a.tflops for a in amounts), 3))
