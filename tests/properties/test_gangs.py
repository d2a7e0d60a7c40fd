"""A gang gets room for all the members that it needs, or for none."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from gpuweave.shared.api.gang import GANG, GANG_SIZE, GangKey
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.gangs import gang_state, surely_lacks_members
from gpuweave.shared.placement.plan import Member, make_plan
from tests.properties.ledger_model import CARDS, Ask, LedgerModel
from tests.support.properties import examples

GANGS = {"halves": (3, Ask(500)), "wholes": (2, Ask(1000)), "memory": (4, Ask(vram=12_000))}
NAMES = st.sampled_from(list(GANGS))


def key_of(name):
    return GangKey("a", name, None)


class Gangs(LedgerModel):
    def standing(self, name):
        """The UIDs that run and that wait, and how many have started in this run."""
        running, waiting, done = [], [], []
        for uid, pod in self.pods.items():
            metadata, status = pod["metadata"], pod["status"]
            if metadata["annotations"][GANG] != name:
                continue
            if status.get("phase") == "Succeeded":
                done += [bind["lastTransitionTime"] for bind in status.get("conditions", ())]
            elif "phase" not in status and "deletionTimestamp" not in metadata:
                (running if uid in self.held else waiting).append(uid)
        created = [self.pods[uid]["metadata"]["creationTimestamp"] for uid in running]
        of_this_run = sum(any(began <= bound for began in created) for bound in done)
        return running, waiting, len(running) + of_this_run

    @initialize(cards=CARDS, name=NAMES)
    def start(self, cards, name):
        self.add_two_nodes(cards)
        self.members_come(name, GANGS[name][0])

    @rule(name=NAMES, count=st.integers(1, 4))
    def members_come(self, name, count):
        size, ask = GANGS[name]
        for _ in range(count):
            self.create("a", ask, {GANG: name, GANG_SIZE: str(size)})
        self.a_gang_is_decided(name, binds=count % 2)

    @rule(most=st.sampled_from([2, 3, 5, 99]))
    def the_quota_changes(self, most):
        self.limit("a", "q", {"total": {"pods": most}}, ("pods", most, True))

    @rule(name=NAMES, binds=st.booleans())
    def a_gang_is_decided(self, name, binds):
        (size, ask), (_, waiting, present) = GANGS[name], self.standing(name)
        needed = max(size - present, 1)
        if len(waiting) < needed:
            return
        members = [Member(pod, demand_of(pod)) for pod in map(self.stored, waiting)]
        assert not surely_lacks_members(self.fleet, key_of(name), members[0].pod)
        room = sum(self.times_it_fits(ask, n, uuid) for n in self.nodes for uuid in self.listed(n))
        allowed = [most - len(self.held) for _, most, _ in self.quotas.values()]
        placeable = min(len(waiting), room, *allowed)

        plan = make_plan(self.fleet, members, needed, self.policies)

        self.check(self.fleet)
        assert (plan.blocker is None) == (placeable >= needed)
        if plan.blocker is None:
            assert len(plan.holders) == placeable and not plan.awaited
            for holder in plan.holders:
                self.grant(holder, ask)
                if binds:
                    self.bind(holder.id)

    @rule(backwards=st.booleans())
    def a_new_leader_rebuilds(self, backwards):
        self.start_afresh(backwards)

    @rule(name=NAMES, more=st.integers(0, 1))
    def a_run_succeeds_and_another_takes_its_name(self, name, more):
        for uid in self.standing(name)[0]:
            self.bind(uid)
            self.pods[uid]["status"]["phase"] = "Succeeded"
            self.forget(uid)
            self.publish(uid)
        self.members_come(name, GANGS[name][0] + more)

    @invariant()
    def each_gang_stands_where_the_model_says(self):
        for name, (size, _) in GANGS.items():
            gang = gang_state(self.fleet, key_of(name))
            running, waiting, present = self.standing(name)
            assert {pod.metadata.uid for pod in gang.running} == set(running)
            assert {pod.metadata.uid for pod in gang.waiting} == set(waiting)
            assert gang.present == present
            assert gang.needed == (max(0, size - present) if running or waiting else None)
            in_flight = len(set(running).intersection(self.in_flight()))
            assert gang.is_starting == (in_flight > 0 and present - in_flight < size)
            assert not (gang.is_half_bound and (present >= size or len(running) == in_flight))
        assert sum(map(len, self.fleet.facts.gang_members.values())) == len(self.pods)


TestGangs = Gangs.TestCase
TestGangs.settings = examples(30, stateful_step_count=30)
