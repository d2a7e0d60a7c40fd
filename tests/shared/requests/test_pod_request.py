import re

import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.quota import QuotaDefaults
from gpuweave.shared.api.request import CardFilter, encode_request
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.reading import Context, Reading
from tests.services.webhook.manifests import container, gpu_pod, manifest
from tests.shared.requests.pods import (
    FUSED,
    GPU,
    GPUMEM,
    admitted,
    asking,
    owned_by,
    pod_asking,
    read,
    refusal,
    slice_of,
    whole,
)

DEFAULT = "kubectl.kubernetes.io/default-container"
ELSEWHERE = Context()
SERVER = [container(ports=[{"name": "http", "containerPort": 80}])]
PORT = {"host-port": "auto", "port-name": "http"}


def native(quantity, resource=GPU):
    return [asking({resource: quantity})]


@pytest.mark.parametrize(
    "pod",
    [
        pytest.param(manifest(), id="plain"),
        pytest.param(manifest(containers=native("1")), id="device-plugin"),
        pytest.param(manifest({"request": '{"shareMilli":500}'}), id="stored-request-alone"),
        pytest.param(manifest(labels={"gpuweave.io/enabled": "true"}), id="label"),
        pytest.param(gpu_pod(labels={"gpuweave.io/enabled": "false"}), id="opted-out"),
    ],
)
def test_a_pod_may_ask_for_nothing(pod):
    assert read(pod, ELSEWHERE) is None


@pytest.mark.parametrize(
    ("present", "annotations", "chosen"),
    [
        pytest.param("a b", {}, "a", id="first"),
        pytest.param("istio-proxy a", {}, "a", id="not-a-proxy"),
        pytest.param("envoy", {}, "envoy", id="only-a-proxy"),
        pytest.param("a b", {DEFAULT: "b"}, "b", id="kubectl-default"),
        pytest.param("a b", {DEFAULT: "gone"}, "a", id="stale-kubectl-default"),
        pytest.param("a b c", {"gpuweave.io/inject-container": "c, a,"}, "a c", id="listed"),
        pytest.param("a", {"gpuweave.io/inject-container": "a,init"}, "init a", id="init"),
    ],
)
def test_the_containers_that_share_the_grant(present, annotations, chosen):
    pod = gpu_pod(
        annotations=annotations,
        containers=list(map(container, present.split())),
        initContainers=[container("init")],
    )
    assert read(pod, ELSEWHERE).requests[0].containers == tuple(chosen.split())


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        pytest.param(manifest({"shares": "1"}), "did you mean gpuweave.io/share", id="misspelt"),
        pytest.param(manifest({"GPU_COUNT": "1"}), "mean gpuweave.io/gpu-count", id="case"),
        pytest.param(manifest({"vram": "1Gi"}), "mean gpuweave.io/vram-request", id="guessed"),
        pytest.param(manifest({"zzz": "1"}), "write one of share, ", id="unknown"),
        pytest.param(manifest({"share": "1", "gpupool": "a,b"}), "of one GPUPool", id="pool"),
        pytest.param(manifest(labels={"gpuweave.io/share": "1"}), "is a label", id="label"),
        pytest.param(manifest({"enabled": "false"}), "to metadata.labels", id="annotation"),
        pytest.param(manifest({"inject-container": "main"}), "no GPU is asked", id="no-amount"),
        pytest.param(
            manifest({"share": "1", "inject-container": ""}), "is empty.*of main", id="no-container"
        ),
        pytest.param(
            manifest({"share": "1", "inject-container": "main,x"}), "'x', which", id="container"
        ),
        pytest.param(gpu_pod(containers=native("1")), "device plugin", id="native"),
        pytest.param(
            gpu_pod(initContainers=[asking({GPU: 1}, "init")]), "device plugin", id="native-init"
        ),
        pytest.param(
            manifest(schedulerName="gpuweave", containers=native("1", "nvidia.com/mig-1g.5gb")),
            "device plugin",
            id="our-scheduler-and-mig",
        ),
        pytest.param(gpu_pod(schedulerName="volcano"), "'volcano' cannot grant", id="scheduler"),
        pytest.param(gpu_pod(schedulerName="kai-scheduler"), "cannot grant", id="not-enrolled"),
        pytest.param(manifest({"qos": "top"}), "is not a level", id="qos"),
        pytest.param(manifest({"dpu": "yes"}), "write required", id="dpu"),
        pytest.param(manifest({"egpu": "A b"}), "is not a name", id="egpu"),
        pytest.param(manifest({"egpu": "a", "gpu-count": "2"}), "all the EGPU", id="egpu-count"),
        pytest.param(manifest({"enabled-replicas": "1"}), "nothing to enable", id="idle-rollout"),
        pytest.param(
            manifest({"share": "1", "enabled-replicas": "-1"}), "number of pods", id="replicas"
        ),
        pytest.param(manifest(PORT), "give a container port a name", id="no-port"),
        pytest.param(
            manifest(PORT | {"port-name": "web"}, containers=SERVER), "one of http", id="port"
        ),
        pytest.param(
            manifest(PORT, containers=[*SERVER, SERVER[0] | {"name": "b"}]), "several", id="ports"
        ),
        pytest.param(manifest(PORT | {"host-port": "80"}, containers=SERVER), "auto", id="fixed"),
        pytest.param(manifest({"host-port": "auto"}), "needs gpuweave.io/port-name", id="unnamed"),
        pytest.param(manifest({"port-name": "http"}), "does nothing alone", id="name-alone"),
    ],
)
def test_refusals(pod, message):
    assert re.search(message, refusal(pod, ELSEWHERE))


def test_no_cards_from_the_device_plugin_is_no_conflict():
    assert read(gpu_pod(containers=native("0"))).requests[0].vram_mib == 4096


def test_problems_of_every_kind_come_together():
    with pytest.raises(RequestError) as refused:
        read(manifest({"share": "25", "gang": "g", "inject-container": "x"}))
    assert len(refused.value.problems) == 3


def test_a_flood_of_keys_gets_a_short_answer():
    with pytest.raises(RequestError) as refused:
        read(manifest({f"key-{number}": "" for number in range(10_000)}))
    assert len(str(refused.value)) < 5000


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        pytest.param(manifest(schedulerName="gpuweave"), Reading(), id="our-scheduler"),
        pytest.param(manifest({"gang": "g", "gang-size": "2"}), Reading(), id="gang"),
        pytest.param(manifest({"qos": " High"}), Reading(qos="high"), id="qos"),
        pytest.param(
            manifest({"dpu": "required", "dpu-name": "d"}), Reading(needs_dpu=True), id="dpu"
        ),
        pytest.param(
            manifest(PORT | {"port": "42000"}, containers=SERVER),
            Reading(port_name="http"),
            id="port",
        ),
        pytest.param(
            manifest(labels={names.PREFIX + k: v for k, v in PORT.items()}, containers=SERVER),
            Reading(port_name="http"),
            id="port-labels",
        ),
    ],
)
def test_a_pod_with_no_gpu_may_be_ours(pod, expected):
    assert read(pod, Context(defaults=QuotaDefaults(vram="8Gi"))) == expected


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        pytest.param(manifest({"egpu": "e"}), slice_of(egpu="e"), id="all"),
        pytest.param(
            gpu_pod(annotations={"gpuweave.io/egpu": "e"}),
            slice_of(egpu="e", vram_mib=4096),
            id="part",
        ),
        pytest.param(
            pod_asking({"elasticgpu.io/gpu-memory": 256}, {"egpu": "e"}),
            slice_of(egpu="e", vram_mib=256),
            id="another-dialect",
        ),
    ],
)
def test_what_is_drawn_from_an_egpu_takes_no_defaults(pod, expected):
    assert read(pod, Context(defaults=QuotaDefaults("8Gi", 10))).requests == (expected,)


@pytest.mark.parametrize(
    ("asks", "expected"),
    [
        pytest.param({}, [whole(2, "a"), whole(1, "b")], id="no-amounts"),
        pytest.param(
            {"share": "25%"},
            [slice_of("a", count=2, share_milli=250), slice_of("b", share_milli=250)],
            id="a-grant-each",
        ),
        pytest.param(
            {"share": "25%", "gpu-count": "1"}, [slice_of("a b", share_milli=250)], id="count"
        ),
        pytest.param(
            {"share": "25%", "inject-container": "b"},
            [slice_of("b", count=3, share_milli=250)],
            id="container",
        ),
    ],
)
def test_in_a_rollout_resources_give_what_annotations_do_not(asks, expected):
    containers = [asking({GPU: 2}, "a"), asking({GPU: 1}, "b")]
    reading = read(manifest(asks | {"enabled-replicas": "0"}, containers=containers), ELSEWHERE)
    assert list(reading.requests) == expected
    assert (reading.enabled_replicas, reading.taken_resources) == (0, {GPU})


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        pytest.param(pod_asking({GPU: 2}, {"share": "1"}), whole(2), id="whole"),
        pytest.param(pod_asking({GPU: 2}, {"gpu-count": "2"}), whole(2), id="count"),
        pytest.param(pod_asking({GPU: 1}, {"gpu-model": "T4"}), whole(models=("T4",)), id="model"),
        pytest.param(
            pod_asking({GPUMEM: 4096}, {"vram-request": "4Gi"}), slice_of(vram_mib=4096), id="hami"
        ),
        pytest.param(
            gpu_pod(annotations={"gpu-memory": "4096", "nvidia.com/use-gpuuuid": "GPU-1"}),
            slice_of(vram_mib=4096, only=CardFilter(uuids=("GPU-1",))),
            id="kai-and-a-filter",
        ),
        pytest.param(
            pod_asking(
                {GPUMEM: 1024},
                labels=FUSED,
                annotations={"tensor-fusion.ai/vram-request": "1Gi"},
            ),
            slice_of(vram_mib=1024),
            id="tensor-fusion-and-hami",
        ),
    ],
)
def test_dialects_may_agree(pod, expected):
    assert read(pod, Context(enrolled=True, defaults=QuotaDefaults("8Gi"))).requests == (expected,)


@pytest.mark.parametrize(
    ("pod", "named"),
    [
        pytest.param(pod_asking({GPU: 1}, {"gpu-count": "2"}), ("gpu-count: '2'", GPU), id="count"),
        pytest.param(
            gpu_pod(annotations={"gpu-fraction": "0.5"}), ("vram-request", "gpu-fraction"), id="kai"
        ),
        pytest.param(
            pod_asking({GPU: 1}, annotations={"gpu-memory": "100"}), ("gpu-memory", GPU), id="plain"
        ),
        pytest.param(
            pod_asking({GPUMEM: 100, "elasticgpu.io/gpu-memory": 200}),
            (GPUMEM, "elasticgpu.io"),
            id="one-container",
        ),
        pytest.param(
            pod_asking(
                {GPU: 1}, {"qos": "low"}, labels=FUSED, annotations={"tensor-fusion.ai/qos": "high"}
            ),
            ("gpuweave.io/qos", "tensor-fusion.ai/qos"),
            id="qos",
        ),
    ],
)
def test_a_disagreement_names_both_sides(pod, named):
    problem = refusal(pod)
    assert "disagree" in problem
    assert all(key in problem for key in named)


def test_a_saved_copy_may_be_edited():
    pod = pod_asking({GPU: 1, GPUMEM: 1000})
    saved = admitted(pod, read(pod))
    saved["metadata"]["annotations"][names.REQUEST] = '{"shareMilli":1000}'
    saved["spec"]["containers"][0]["resources"]["limits"][GPUMEM] = "2000"
    assert read(saved, ELSEWHERE).requests == (slice_of(vram_mib=2000),)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        pytest.param("[", "cannot be read", id="not-json"),
        pytest.param('{"main":{"nvidia.com/gpu":1}}', "cannot be read", id="not-text"),
        pytest.param('{"gone":{"nvidia.com/gpu":"1"}}', "names 'gone'", id="container"),
        pytest.param('{"main":{"cpu":"1"}}', "names 'cpu'", id="resource"),
        pytest.param('{"main":{"nvidia.com/gpu":"99"}}', "number of cards", id="amount"),
    ],
)
def test_the_record_of_resources_is_checked_as_they_are(record, message):
    assert message in refusal(manifest({"taken-resources": record}))


@pytest.mark.parametrize("more", [{}, {"gpu-model": "T4"}], ids=["alone", "with-a-model"])
def test_in_a_rollout_hamis_amounts_hold_unless_our_keys_give_a_size(more):
    pod = owned_by("Job", pod_asking({GPU: 1, GPUMEM: 3000}, {"enabled-replicas": "2", **more}))

    assert [request.vram_mib for request in read(pod).requests] == [3000]


def test_the_grant_stays_with_its_container_when_a_later_webhook_puts_one_in_front():
    stored = {"request": encode_request(slice_of("main", share_milli=1000))}
    pod = manifest({"share": "0.5", **stored}, containers=[container("logs"), container("main")])

    assert read(pod).requests == (slice_of("main", share_milli=500),)


def test_an_egpu_serves_one_grant():
    containers = [asking({GPU: 1, GPUMEM: 3000}, name) for name in "ab"]

    assert "gives a pod one grant" in refusal(manifest({"egpu": "slice"}, containers=containers))
