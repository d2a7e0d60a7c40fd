"""For each rule, a history that breaks it and one that nearly does."""

import ast
import asyncio
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from benchmarks.faults import checker
from benchmarks.faults.checker import BrokenHistory, check, recording
from benchmarks.faults.checker.history import entries
from tests.support.histories import VRAM, History, event, line, part, text64

WHOLE = part(vram=VRAM, compute=1000)
SECOND_WHOLE = part("n1-1", VRAM, 1000)


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history")


def test_the_checker_imports_nothing_of_the_product():
    imported = set()
    for path in Path(checker.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add("." * node.level + (node.module or ""))
    others = {name.split(".")[0] for name in imported if not name.startswith(checker.__name__)}
    assert others - sys.stdlib_module_names == {"aiohttp", "msgspec"}


@pytest.mark.parametrize(("mib", "broken"), [(8192, []), (8193, ["capacity"])])
def test_a_card_takes_its_memory_and_no_more(history, mib, broken):
    history.half("a")
    history.run("b", part(vram=mib, compute=0), vram_request=f"{mib}Mi")
    assert history.broken() == broken


@pytest.mark.parametrize(("compute", "broken"), [(500, []), (501, ["capacity"])])
def test_a_card_takes_its_compute_and_no_more(history, compute, broken):
    history.half("a")
    history.claim(history.revision, history.revision, part(vram=1, compute=compute))
    assert history.broken() == broken


@pytest.mark.parametrize(("compute", "broken"), [(999, []), (1000, ["capacity"])])
def test_a_whole_card_is_not_shared_even_with_memory_left(history, compute, broken):
    history.run("a", part(vram=1, compute=0), vram_request="1Mi")
    history.claim(history.revision, history.revision, part(vram=1, compute=compute))
    assert history.broken() == broken


@pytest.mark.parametrize(
    ("how", "broken"),
    [("deleted", []), ("Succeeded", []), ("Failed", []), ("terminating", ["capacity"])],
)
def test_a_terminating_pod_still_holds_its_card(history, how, broken):
    history.run("a", WHOLE, share="1")
    history.end("a", how)
    history.half("b")
    assert history.broken() == broken


def test_a_violation_gives_the_revision_the_names_and_the_numbers(history):
    history.run("a", WHOLE, share="1")
    history.half("b")
    verdict = history.verdict()
    (violation,) = verdict.violations
    assert (violation.revision, verdict.binds, verdict.steps) == (history.revision, 2, 7)
    assert "team/b takes n1-0 of n1 to 24576 of 16384 MiB" in violation.sentence
    assert "team/a 16384 MiB" in violation.sentence


@pytest.mark.parametrize(
    ("asks", "right", "wrong"),
    [
        ({"share": "25%"}, [part(vram=4096, compute=250)], [part(vram=4096, compute=0)]),
        ({"share": "0.3339"}, [part(vram=5455, compute=333)], [part(vram=5456, compute=333)]),
        ({"vram_request": "1G"}, [part(vram=954, compute=0)], [part(vram=953, compute=0)]),
        (
            {"vram_request": "1Gi", "vram_limit": "2GiB"},
            [part(vram=2048, compute=0)],
            [part(vram=1024, compute=0)],
        ),
        ({"gpu_count": 2}, [WHOLE, SECOND_WHOLE], [WHOLE]),
        ({"gpu_count": 2, "share": "0.5"}, [part(), part("n1-1")], [part(), part()]),
        ({"share": "0.5"}, [part()], [part("n2-0")]),
        ({"share": "0.5"}, [part()], []),
        ({"share": "0.5"}, [part()], ["unreadable"]),
        ({}, [], [part()]),
    ],
)
def test_a_grant_is_what_was_asked_for_on_cards_of_the_node(history, asks, right, wrong):
    history.node("n2")
    history.cards("n2")
    history.run("a", *right, **asks)
    history.end("a", "deleted")
    assert history.broken() == []
    history.run("b", *wrong, **asks)
    assert history.broken() == ["grant"]


def test_the_cards_of_a_grant_are_of_one_model(history):
    history.cards("n1", model="L4")
    history.run("a", WHOLE, SECOND_WHOLE, gpu_count=2)
    assert history.broken() == ["grant"]


@pytest.mark.parametrize(
    ("edit", "broken"),
    [
        ({"grant": [part()]}, []),
        ({"grant": [part("n1-1")]}, ["grant"]),
        ({"annotations": {}}, ["grant"]),
        ({"finalizers": ["example.com/keep", "orphan"]}, []),
        ({"finalizers": ["example.com/keep", "example.com/more"]}, ["finalizer"]),
    ],
)
def test_a_bound_pod_keeps_its_grant_and_gets_no_finalizer(history, edit, broken):
    history.run("a", part(), share="0.5", finalizers=["example.com/keep"])
    history.edit("a", **edit)
    assert history.broken() == broken


def test_an_unbound_pod_has_no_grant_and_no_finalizer_of_ours(history):
    history.create("a", share="0.5", finalizers=["gpuweave.io/hold"])
    history.edit("a", grant=[part()])
    assert history.broken() == ["finalizer", "grant"]


@pytest.mark.parametrize(("seconds", "late"), [(30, False), (32, True)])
@pytest.mark.parametrize(
    ("change", "promise"),
    [
        (lambda h: h.node("n1", allocatable={"nvidia.com/gpu": "2"}), "node owner"),
        (lambda h: h.node("n1", labels={"gpuweave.io/managed": "false"}), "node owner"),
        (lambda h: h.node("n1", unschedulable=True), "node owner"),
        (lambda h: h.write("minions/n1"), "node owner"),
        (lambda h: h.write("gpuweave.io/gpunodes/n1"), "grant"),
        (lambda h: h.cards("n1", healthy=False), "grant"),
        (lambda h: h.quota(pods=0), "quota"),
    ],
)
def test_a_changed_node_or_quota_binds_after_the_lag(history, change, promise, seconds, late):
    change(history)
    history.lead_for(seconds)
    history.half("a", "n1-1")
    assert history.broken() == [promise] * late


def test_a_node_that_was_never_ours_gets_no_lag(history):
    history.node("n2", allocatable={"nvidia.com/gpu": "2"})
    history.cards("n2")
    history.run("a", part("n2-0"), node="n2", share="0.5")
    assert history.broken() == ["node owner"]


@pytest.mark.parametrize(("name", "broken"), [("older", []), ("younger", ["quota"])])
def test_a_new_leader_knows_every_quota(history, name, broken):
    history.create("older", share="0.5")
    history.quota(pods=0)
    history.lease("", 1, handover="clean")
    history.lease("second", 2)
    history.create("younger", share="0.5")
    history.bind(name, part())
    assert history.broken() == broken


@pytest.mark.parametrize(
    ("field", "enough", "short"),
    [("vram", "12Gi", "12287Mi"), ("gpus", "0.75", "0.749"), ("pods", 2, 1)],
)
def test_pods_and_claims_may_reach_every_quota_but_pass_none(history, field, enough, short):
    history.quota(**{field: enough})
    history.lead_for(32)
    history.half("a")
    history.claim(history.revision, history.revision, part(vram=4096, compute=0))
    assert history.broken() == []
    assert history.verdict().exercised["grants that filled a quota"] == 2 - (field == "pods")
    history.quota("second", **{field: short})
    history.lead_for(32)
    assert history.broken() == []
    history.claim(history.revision, history.revision, part(vram=4096, compute=0))
    assert history.broken() == ["quota"]


def test_a_deleted_quota_is_no_limit(history):
    history.quota(pods=0)
    history.lead_for(32)
    history.quota()
    history.half("a")
    assert history.broken() == []


@pytest.mark.parametrize("vanishes", [True, False])
def test_a_card_that_vanishes_frees_no_quota(history, vanishes):
    history.quota(gpus="0.5")
    history.lead_for(32)
    history.node("n2")
    history.cards("n2")
    history.run("a", part("n2-0", 1024, 0), node="n2", vram_request="1Gi")
    if vanishes:
        history.write("gpuweave.io/gpunodes/n2")
    history.half("b")
    assert history.broken() == ["quota"]


@pytest.mark.parametrize(
    ("spans", "broken"),
    [
        ([(5, 7), (7, 9)], []),
        ([(5, 7), (7, 7), (7, 7), (7, 9)], []),
        ([(5, 8), (7, 9)], ["capacity"]),
        ([(5, 9), (7, 7)], ["capacity"]),
        ([(5, 7), (5, 6)], ["capacity"]),
    ],
)
def test_claims_that_only_touch_do_not_overlap(history, spans, broken):
    history.lead_for(10)
    for since, until in spans:
        history.claim(since, until, WHOLE)
    assert history.broken() == broken


@pytest.mark.parametrize(
    ("since", "until", "broken"),
    [(-2, -1, []), (-2, 0, ["capacity"]), (0, 1, ["capacity"]), (1, 1, [])],
)
def test_a_claim_overlaps_a_pod_from_its_bind_to_just_before_its_end(history, since, until, broken):
    history.half("a")
    bound = history.revision
    history.end("a", "deleted")
    history.claim(bound + since, bound + until, WHOLE)
    assert history.broken() == broken


@pytest.mark.parametrize(
    ("asks", "node", "how", "broken"),
    [
        ({}, "n1", "terminating", ["port"]),
        ({}, "n1", "Failed", []),
        ({}, "n2", "Running", []),
        ({"host_port": "auto", "port": 20000}, "n2", "terminating", ["port"]),
        ({"host_port": "auto", "port": 20000}, "n2", "deleted", []),
        ({"host_port": "auto"}, "n2", "deleted", ["port", "port"]),
    ],
)
def test_a_port_has_one_pod_until_that_has_gone(history, asks, node, how, broken):
    history.run("a", listens=20000, **asks)
    history.end("a", how)
    history.run("b", listens=20000, node=node, **asks)
    assert history.broken() == broken


@pytest.mark.parametrize(
    ("slot", "enabled", "how", "broken"),
    [
        (1, 2, "Running", []),
        (0, 2, "Running", ["slot"]),
        (1, 1, "Running", ["slot"]),
        (0, 1, "terminating", []),
    ],
)
def test_a_slot_has_one_pod_and_an_owner_what_it_enabled(history, slot, enabled, how, broken):
    history.run("a", part(), share="0.5", enabled_replicas=enabled, slot="owner/0")
    history.end("a", how)
    history.run("b", part(), share="0.5", enabled_replicas=enabled, slot=f"owner/{slot}")
    assert history.broken() == broken


def gang(history, names, size, **asks):
    for name in names:
        history.create(name, gang="g", gang_size=size, **asks)


@pytest.mark.parametrize(("together", "broken"), [(True, []), (False, ["gang"])])
def test_a_member_binds_only_once_all_have_existed_together(history, together, broken):
    gang(history, "ab" if together else "b", 2)
    history.end("b", "deleted")
    if not together:
        gang(history, "a", 2)
    history.bind("a")
    assert history.broken() == broken


@pytest.mark.parametrize(("how", "broken"), [("Pending", ["gang"]), ("deleted", [])])
def test_a_settled_gang_is_whole_unless_it_lost_members(history, how, broken):
    gang(history, "ab", 2, gpu_count=2)
    history.bind("a", WHOLE, SECOND_WHOLE)
    history.end("b", how)
    history.settle()
    assert history.broken() == broken


@pytest.mark.parametrize(("bound", "broken"), [("ab", []), ("abc", ["eviction"] * 2)])
def test_only_a_half_bound_gang_is_evicted(history, bound, broken):
    gang(history, "abc", 3)
    for name in bound:
        history.bind(name)
    history.end("a", "evicted")
    history.end("b", "evicted")
    assert history.broken() == broken


def test_a_pod_of_no_gang_is_never_evicted(history):
    history.half("a")
    history.end("a", "evicted")
    assert history.broken() == ["eviction"]


@pytest.mark.parametrize(
    ("holder", "term", "after", "broken"),
    [
        ("first", 5, 2, []),
        ("first", 0, 2, ["lease"]),
        ("second", 2, 8, []),
        ("second", 1, 8, ["lease"]),
        ("second", 2, 7, ["lease"]),
    ],
)
def test_terms_rise_and_a_lease_runs_out_first(history, holder, term, after, broken):
    history.lease(holder, term, after)
    assert history.broken() == broken


@pytest.mark.parametrize(
    ("handover", "touched", "broken"),
    [(None, True, []), ("clean", False, []), (None, False, ["fence"])],
)
def test_a_new_leader_voids_old_bindings_before_it_grants(history, handover, touched, broken):
    history.create("landing", share="0.5")
    history.create("waiting", share="0.5")
    history.lease("", 1, handover=handover)
    history.lease("second", 2)
    history.bind("landing", part())
    if touched:
        history.edit("waiting")
    history.half("younger")
    assert history.broken() == broken


@pytest.mark.parametrize(
    ("asks", "obstacle"),
    [
        ({"share": "0.5"}, lambda h: h.run("x", part(vram=1, compute=0), vram_request="1Mi")),
        ({"share": "0.5"}, lambda h: h.quota(gpus="1.999")),
        ({"share": "0.5"}, lambda h: h.node("n1", allocatable={"pods": "2"})),
        ({"share": "0.5"}, lambda h: h.node("n1", taints=[{"key": "repair"}])),
        ({"share": "0.5"}, lambda h: h.node("n1", allocatable={"nvidia.com/gpu": "2"})),
        ({"share": "0.5"}, lambda h: h.end("waits", "terminating")),
        ({"listens": 80}, lambda h: h.run("x", listens=80)),
        ({"port": 20000}, lambda h: h.run("x", port=20000)),
        ({"slot": "owner/0"}, lambda h: h.run("x", slot="owner/0")),
    ],
)
def test_no_pod_that_fits_waits_once_settled(history, asks, obstacle):
    history.half("a")
    history.run("b", SECOND_WHOLE, share="1")
    history.create("waits", **asks)
    assert history.broken() == []
    history.settle()
    obstacle(history)
    history.settle()
    found = [(v.promise, v.revision) for v in history.verdict().violations]
    assert found == [("progress", history.settled[0])]


@pytest.mark.parametrize(
    ("members", "size", "pods", "broken"),
    [("abcd", 4, 4, ["progress"]), ("abc", 4, 4, []), ("abcde", 5, 5, []), ("abcd", 4, 3, [])],
)
def test_a_gang_may_wait_unless_all_of_it_fits(history, members, size, pods, broken):
    history.quota(pods=pods)
    gang(history, members, size, share="0.5")
    history.settle()
    assert history.broken() == broken


def test_a_settled_point_beyond_the_history_is_refused(history):
    history.settled.append(history.revision + 1)
    with pytest.raises(BrokenHistory, match="ends at 4, without 5"):
        history.verdict()


def test_a_pod_that_is_not_stored_as_json_names_the_flag(tmp_path):
    stored = event(2, "pods/team/a", {})
    stored["kv"]["value"] = text64("k8s\0")
    (tmp_path / "history").write_text(line(stored))
    with pytest.raises(BrokenHistory, match="--storage-media-type"):
        check(tmp_path / "history", [], [])


A, B, C, D = event(2, "a", 1), event(3, "b", 1), event(3, "c"), event(4, "d", 1)


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ([line(B)], "revision 3 follows 1"),
        ([line(A), line(D)], "revision 4 follows 2"),
        ([line(A, B), line(), line(C, D)], "revision 3 to two different writes"),
    ],
)
def test_a_gap_or_a_rewritten_revision_is_refused(tmp_path, lines, error):
    (tmp_path / "history").write_text("".join(lines))
    with pytest.raises(BrokenHistory, match=error):
        list(entries(tmp_path / "history"))


def gateway(replies, asked):
    """Plays etcd's gateway at revision 4, which ends each watch after one of the replies."""

    async def watch(request):
        asked.append((await request.json())["create_request"]["start_revision"])
        return web.Response(text=replies[min(len(asked), len(replies)) - 1].replace('": ', '":'))

    async def current(_):
        return web.json_response({"header": {"revision": "4"}})

    app = web.Application()
    app.add_routes([web.post("/v3/watch", watch), web.post("/v3/kv/range", current)])
    return TestServer(app)


async def test_a_recording_resumes_inside_a_revision_and_drops_half_a_line(tmp_path):
    asked = []
    replies = [line() + line(A, B) + line(C, D)[:-9], line() + line(B, C, D)]
    async with (
        gateway(replies, asked) as etcd,
        recording(f"http://127.0.0.1:{etcd.port}", tmp_path / "history"),
    ):
        pass
    assert asked[:2] == [1, 3]
    assert [entry.key[-1:] for entry in entries(tmp_path / "history")] == [b"a", b"b", b"c", b"d"]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (line() + '{"result":{"canceled":true,"compact_revision":"4"}}\n', "compacted past"),
        ('{"result":{"header":{"revision":"2"},"created":true}}\n', "from revision 3 to 2"),
    ],
)
async def test_a_compaction_or_a_rollback_ends_the_run(tmp_path, reply, error):
    async with gateway([line() + line(A, B), reply], []) as etcd:
        with pytest.RaisesGroup(pytest.RaisesExc(BrokenHistory, match=error)):
            async with recording(f"http://127.0.0.1:{etcd.port}", tmp_path / "history"):
                await asyncio.Event().wait()
