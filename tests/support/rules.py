"""Placement rules as users write them, and the verdicts on them."""

from msgspec.structs import replace

from gpuweave.shared.placement.decide import fitting_nodes, place
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.packing.best_fit import BestFit
from tests.support.builders import container, fleet_of, machine, stored_pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ALL_NODES = {"a1", "a2", "b1", "bare"}


def zoned(*holders, **machine_fields):
    """Two nodes in zone a, one in b, and one in none. Further fields go by node name."""
    return fleet_of(
        *(
            machine(
                name,
                labels={"host": name} | ({} if name == "bare" else {"zone": name[0]}),
                **machine_fields.get(name, {}),
            )
            for name in sorted(ALL_NODES)
        ),
        *holders,
    )


def pod(app="web", name="new", namespace="default", labels=None, **spec):
    metadata = {"namespace": namespace, "labels": {"app": app, **(labels or {})}}
    return stored_pod(name, metadata=metadata, **spec)


def on(node, app="web", name=None, *, state=None, **fields):
    """A pod in place. `state` has fields of its Holder."""
    made = pod(app, name or f"{app}-{node}", **fields)
    return replace(pod_holder(made, node), **(state or {}))


def term(app="web", key="zone", **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def away(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(key="zone", **fields):
    constraint = term(key=key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields
    return {"topologySpreadConstraints": [constraint]}


def listening(port=80, **fields):
    return container() | {"ports": [{"containerPort": port, "hostPort": port, **fields}]}


def misses(fleet, newcomer):
    return {v.node: v.misses for v in Explanation(fleet, demand_of(newcomer)).verdicts()}


def fitting(fleet, newcomer):
    """Also checks that exactly the other nodes have a miss."""
    mask = fitting_nodes(fleet, demand_of(newcomer))
    names = {name for name, node in fleet.nodes.items() if mask[node.row]}
    assert names == {name for name, found in misses(fleet, newcomer).items() if not found}
    return names


def chosen(fleet, newcomer):
    return place(fleet, demand_of(newcomer), BestFit()).node
