from random import Random

from gpuweave.shared.placement.indexes.domains import domains
from gpuweave.shared.placement.usage import capacity_of, tallies
from tests.support.builders import fleet_of, holder, machine


def zones(fleet):
    topology = domains(fleet, "zone")
    values = {number: value for value, number in topology.numbers.items()}
    assert not topology.labelled[~fleet.present].any()
    return {node.name: values[topology.of_row[node.row]] for node, _ in fleet.machines()}


def test_sums_and_domains_that_follow_a_fleet_match_those_of_a_fresh_one():
    draw, fleet = Random(0), fleet_of()
    for step in range(400):
        node, name = f"n{draw.randrange(12)}", f"pod-{draw.randrange(20)}"
        labels = draw.choice([{}, {"zone": ""}, {"zone": "a"}, {"zone": str(step)}])
        match draw.randrange(4):
            case 0:
                fleet.set_machine(node, machine(node, draw.randrange(3), labels=labels))
            case 1:
                fleet.set_machine(node, None)
            case 2:
                fleet.add(holder(node, vram=step + 1, name=name, namespace=draw.choice("ab")))
            case 3:
                fleet.remove(name)
        if draw.random() < 0.5:
            fresh = fleet_of(*(each for _, each in fleet.machines()), *fleet.holders.values())
            # Only a fleet that has seen a lost card knows its kind.
            for each in fresh.nodes.values():
                each.last_kinds = fleet.nodes[each.name].last_kinds
            assert sorted(tallies(fleet)) == sorted(tallies(fresh))
            assert capacity_of(fleet) == capacity_of(fresh)
            assert zones(fleet) == {n.name: m.labels.get("zone") for n, m in fleet.machines()}
