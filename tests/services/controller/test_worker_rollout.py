import itertools

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.services.controller.workloads.pods import Blueprint, Member, free_names
from gpuweave.services.controller.workloads.rollout import next_step, peak_ready, set_back
from gpuweave.shared.api.gang import GANG, GANG_SIZE
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.workload import REVISION_LABEL, PodTemplate
from tests.support.properties import examples

CONDITIONS = {
    "ready": [{"type": "Ready", "status": "True"}],
    "starting": [],
    "stopping": [],
    "stuck": [{"type": "PodScheduled", "status": "False"}],
    "gathering": [{"type": "PodScheduled", "status": "False", "reason": "WaitingForGang"}],
}


def worker(name, revision, state, gang="", ip="10.0.0.1"):
    annotations = {GANG: gang, GANG_SIZE: "4"} if gang else {}
    metadata = {"name": name, "labels": {REVISION_LABEL: revision}, "annotations": annotations}
    metadata["deletionTimestamp"] = "soon" if state == "stopping" else None
    status = {"podIP": ip, "conditions": CONDITIONS[state]}
    return msgspec.convert({"metadata": metadata, "status": status}, Member)


def crew(text):
    return [worker(str(i), *word.split("-")) for i, word in enumerate(text.split())]


OLD_GANG = "old-ready-a " * 4
CASES = {
    "from-nothing": ("", 3, 3, ""),
    "steady": ("new-ready new-ready", 2, 0, ""),
    "unready-go-first": ("new-ready new-starting new-stuck", 2, 0, "2"),
    "to-zero": ("old-ready new-ready", 0, 0, "1 0"),
    "surge-first": ("old-ready old-ready", 2, 1, ""),
    "wait-for-the-new": ("old-ready old-ready new-starting", 2, 0, ""),
    "stand-in": ("old-ready old-ready new-ready", 2, 0, "0"),
    "the-next-waits-for-the-card": ("old-ready old-stopping new-ready", 2, 0, ""),
    "and-then-starts": ("old-ready new-ready", 2, 1, ""),
    "no-room": ("old-ready old-ready new-stuck", 2, 0, "0"),
    "never-the-last": ("old-ready new-stuck", 1, 0, ""),
    "a-broken-revision-goes-at-once": ("old-stuck old-starting", 2, 2, "0 1"),
    "a-new-gang-starts-whole": (OLD_GANG + "new-gathering-b", 4, 3, ""),
    "its-last-member-is-unseen": (OLD_GANG + "new-gathering-b " * 3 + "new-starting-b", 4, 0, ""),
    "it-finds-no-room": (OLD_GANG + "new-gathering-b " * 4, 4, 0, "0 1 2"),
    "it-stands-in": (OLD_GANG + "new-ready-b " * 4, 4, 0, "0 1 2 3"),
    "the-same-gang-goes-by-degrees": (OLD_GANG + "new-stuck-a", 4, 0, "0"),
}


@pytest.mark.parametrize(("workers", "replicas", "start", "stop"), CASES.values(), ids=CASES)
def test_next_step(workers, replicas, start, stop):
    workers = crew(workers)
    step = next_step(workers, replicas, "new", peak_ready(workers, "new", 0), {})
    assert (step.start, [w.metadata.name for w in step.stop]) == (start, stop.split())


def test_the_worker_with_the_fewest_clients_stops():
    step = next_step(crew("new-ready new-ready"), 1, "new", 2, {"0": 3, "1": 1})
    assert [w.metadata.name for w in step.stop] == ["1"]


@examples(200)
@given(st.integers(2, 12), st.integers(2, 15), st.booleans(), st.randoms())
def test_a_rollout_ends_and_keeps_most_workers_serving(replicas, room, fits, random):
    serving = min(replicas, room)
    pods = {str(i): ("old", "ready" if i < room else "stuck") for i in range(replicas)}
    names, peak, batch = map(str, itertools.count(replicas)), serving, -(-replicas // 4)
    for _ in range(20 * replicas):
        workers = [worker(name, *pod) for name, pod in pods.items()]
        peak = peak_ready(workers, "new", peak)
        step = next_step(workers, replicas, "new", peak, {})
        for gone in step.stop:
            del pods[gone.metadata.name]
        pods |= {next(names): ("new", "stuck") for _ in range(step.start)}
        states = [state for _, state in pods.values()]
        assert len(pods) <= replicas + batch
        assert states.count("ready") >= max(1, serving - batch)

        free = room - len(states) + states.count("stuck")
        can_move = [
            name
            for name, (_, state) in pods.items()
            if state == "starting" or (state == "stuck" and fits and free)
        ]
        if can_move:
            revision, state = pods[name := random.choice(can_move)]
            pods[name] = (revision, "ready" if state == "starting" else "starting")
    if fits:
        assert list(pods.values()).count(("new", "ready")) == serving
        assert [revision for revision, _ in pods.values()] == ["new"] * replicas


def test_pauses_double_to_a_limit_and_are_forgiven():
    last, pauses = None, []
    for now in (*range(9), 2000):
        last = set_back(last, "r", now, "", "")
        pauses.append(last.retry_at - now)
    assert pauses == [1, 2, 4, 8, 16, 32, 64, 120, 120, 1]


def test_a_revision_ignores_the_order_of_keys():
    one, other = PodTemplate({"a": 1, "b": 2}), PodTemplate({"b": 2, "a": 1})
    assert Blueprint(one, 1).revision == Blueprint(other, 1).revision != Blueprint(one, 2).revision


def test_a_long_name_gives_a_valid_host_name():
    name = next(free_names(ObjectMeta(name=f"{'a' * 47}.{'b' * 200}", uid="u"), "r", ()))
    assert len(name) <= 63
    assert ".-" not in name


def test_an_ipv6_address_is_bracketed():
    assert worker("w", "r", "ready", ip="fd00::1").address == "[fd00::1]:8000"
