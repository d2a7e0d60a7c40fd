"""The files that people hand to the CLI: traces, manifests and kubeconfigs."""

import csv
import io
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kubernetes_asyncio.client import Configuration

from gpuweave.cli.manifests import read_workloads
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.kubeconfig import KubeconfigError, load_credentials
from gpuweave.shared.traces import TraceError, read_nodes, read_pods
from tests.support.properties import EXTREMES, damaged, examples, texts

NODE = {"sn": "n1", "cpu_milli": 1, "memory_mib": 1, "gpu": 1, "model": "T4", "vram_mib": ""}
POD = {"name": "p", "cpu_milli": 1, "memory_mib": 1, "num_gpu": 1, "gpu_milli": 1, "gpu_spec": ""}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "file"

    def save(content):
        path.write_bytes(content.encode(errors="surrogatepass"))
        return path

    return save


def table(rows, columns=None, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), columns or rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@examples(60)
@given(
    st.lists(st.tuples(st.integers(0, 10**9), st.integers(1, 1000)), min_size=1, max_size=3),
    st.permutations(list(POD)),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "My pods\n\n"]),
    st.sampled_from(["{}", " {} ", "+{}", "{}.0", "{:_}", "{:,.2f}", "{:.9E}"]),
)
def test_a_trace_reads_the_same_however_it_is_saved(
    saved, pods, columns, delimiter, quoting, ending, lead, form
):
    rows = [
        POD | {"cpu_milli": form.format(cpu), "gpu_milli": form.format(share), "gpu_spec": "T4|A10"}
        for cpu, share in pods
    ]
    text = table(rows, columns, delimiter=delimiter, quoting=quoting, lineterminator=ending)

    demands = [pod.demand for pod in read_pods(saved(lead + text))]

    assert [(dict(d.resources).get("cpu", 0), d.gpu.share_milli) for d in demands] == pods
    assert {demand.gpu.models for demand in demands} == {("A10", "T4")}


def check_cell(saved, column, text):
    for read, row in ((read_nodes, NODE), (read_pods, POD)):
        if column in row:
            path = saved(table([row | {column: text}]))
            try:
                assert len(read(path)) <= 1
            except TraceError as error:
                assert str(path) in str(error) and len(str(error)) < 1000


@pytest.mark.parametrize("column", ["sn", "cpu_milli", "model", "gpu_spec"])
def test_extreme_text_in_a_cell_is_read_or_refused(saved, column):
    for text in EXTREMES:
        check_cell(saved, column, text[:100_000])


@given(st.sampled_from(list(NODE | POD)), texts)
def test_any_text_in_a_cell_is_read_or_refused(saved, column, text):
    check_cell(saved, column, text)


_TEMPLATE = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": []}}
_JOB = {"spec": {"parallelism": 2, "template": _TEMPLATE}}
MANIFEST = {
    "kind": "List",
    "items": [{"kind": "CronJob", "metadata": {"name": "j"}, "spec": {"jobTemplate": _JOB}}],
}
KUBECONFIG = {
    "current-context": "c",
    "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
    "clusters": [{"name": "k", "cluster": {"server": "https://127.0.0.1:1"}}],
    "users": [{"name": "u", "user": {"token": "hunter2"}}],
}
ODD_YAML = {
    "deep": "- " * 2000,
    "no such date": "a: 2027-13-45",
    "long number": "a: " + "9" * 5000,
    "wrong tag": "a: !!bool maybe",
    "empty number": "a: !!int ''",
    "no time": "a: !!timestamp x",
    "not UTF-8": "a: \udcff",
    "surrogate": 'kind: Pod\nspec: {a: "\\ud800"}',
    "odd key": "kind: Pod\nspec: {null: 1}",
    "own item": "&a {kind: List, items: [*a]}",
    "own spec": "&a {kind: Pod, spec: *a}",
    "aliases": "kind: Pod\nspec:\n  a0: &a0 [x]\n"
    + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)),
}


@given(damaged(MANIFEST))
def test_a_damaged_manifest_is_refused_or_gives_pods_to_send(saved, document):
    with suppress(GpuweaveError):
        for workload in read_workloads(saved(json.dumps(document))):
            assert workload.replicas >= 1
            assert isinstance(workload.pod.get("metadata") or {}, dict)
            assert msgspec.json.encode(workload.pod)


def test_a_key_with_no_value_is_as_if_left_out(saved):
    job = "kind: Job\nmetadata:\n  name: j\n  namespace:\nspec:\n  parallelism:\n  template: {}\n"

    workloads = read_workloads(saved(f"{job}---\nkind: List\nmetadata:\nitems:\n"))

    assert workloads == [("Job j", "", {}, 1)]


@given(damaged(KUBECONFIG))
@example(document=KUBECONFIG | {"users": [{"name": None, "user": {"token": "hunter2"}}]})
async def test_a_damaged_kubeconfig_is_loaded_or_refused_without_its_secret(saved, document):
    configuration = Configuration()
    try:
        await load_credentials(configuration, saved(json.dumps(document)), None)
    except KubeconfigError as error:
        assert "hunter2" not in str(error)
    else:
        assert isinstance(configuration.host, str)


@pytest.mark.parametrize("text", ODD_YAML.values(), ids=ODD_YAML)
async def test_odd_yaml_is_refused(saved, text):
    with pytest.raises(GpuweaveError, match="is not a Kubernetes manifest"):
        read_workloads(saved(text))
    with pytest.raises(KubeconfigError):
        await load_credentials(Configuration(), saved(text), None)
