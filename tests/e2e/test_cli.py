"""The commands that read a running cluster."""

import json

import yaml

from tests.support.builders import machine, manifest


async def test_top_shows_pods_claims_and_who_waits(world):
    await world.add_nodes(machine())
    await world.run("a", {"share": "0.5"})
    await world.ask("gpu.allocate", {"id": "[red]x\x1b[2J", "request": {"vram": "1Gi"}})
    await world.create("b", {"share": "1"})
    await world.waiting("b")

    text = (await world.cli("top")).stdout
    (card,) = json.loads((await world.cli("top", "--json")).stdout)["cards"]

    assert "claim default/[red]x\\x1b[2J (1024), default/a (8192)" in text
    assert "default/b  0/1 nodes fit: 1 short of GPU memory." in text
    assert (card["grantedVramMiB"], card["grantedComputeMilli"]) == (9216, 500)


async def test_explain_gives_the_same_answer_with_and_without_the_allocator(world):
    await world.add_nodes(machine())
    await world.run("a", {"share": "0.5"})
    await world.create("b", {"share": "1"})
    await world.waiting("b")

    live = await world.cli("explain", "b")
    alone = await world.cli("explain", "pod/b", NATS_URL="")

    assert "free 8192 MiB on card 0, or ask for at most 8192 MiB" in live.stdout
    assert (alone.stdout, live.stderr) == (live.stdout, "")
    assert "Answering from the API server" in alone.stderr


async def test_explain_names_a_pod_in_another_namespace(world):
    await world.create("b", {"share": "1"})

    output = await world.cli("explain", "b", "-n", "other")

    assert output.status == 1
    assert output.stderr.endswith("Did you mean default/b?\n")


async def test_request_prints_the_reply_and_exits_1_on_an_error(world):
    await world.add_nodes(machine())

    good = await world.cli("request", "gpu.allocate", '{"id": "j", "request": {"share": 0.5}}')
    bad = await world.cli("request", "gpu.alocate")

    assert (good.status, json.loads(good.stdout)["node"]) == (0, "n1")
    assert bad.status == 1
    assert "gpu.allocate" in json.loads(bad.stdout)["error"]["message"]


async def test_a_missing_kubeconfig_is_named_with_its_fix(world, tmp_path):
    output = await world.cli("top", KUBECONFIG=str(tmp_path / "absent"))

    assert output.status == 1
    assert "absent" in output.stderr
    assert "Traceback" not in output.stderr


async def test_explain_answers_for_a_gated_pod(world):
    await world.add_nodes(machine())
    await world.create("a", {"share": "1"}, schedulingGates=[{"name": "example.com/hold"}])

    output = await world.cli("explain", "a")

    assert "Held by the scheduling gates example.com/hold. Without them, 1/1" in output.stdout


async def test_explain_judges_a_manifest_and_creates_nothing(world, tmp_path):
    await world.add_nodes(machine(cards=2))
    await world.run("running", {"share": "1"})
    deployment = {
        "kind": "Deployment",
        "metadata": {"name": "chat"},
        "spec": {"replicas": 5, "template": manifest("", {"share": "0.25"})},
    }
    documents = [
        {"kind": "Service"},
        deployment,
        manifest("running", {"share": "1"}, priorityClassName="high"),
        manifest("typo", {"share": "25"}),
    ]
    path = tmp_path / "all.yaml"
    path.write_text(yaml.safe_dump_all(documents))

    output = await world.cli("explain", "-f", str(path))

    assert "Deployment chat: 4 of 5 replicas fit. For the next, 0/1 nodes fit" in output.stdout
    assert "It would preempt 1 of the pods of lower priority." in output.stdout
    assert "Pod typo: It would be refused" in output.stdout
    assert (output.status, len(await world.pods())) == (1, 1)
