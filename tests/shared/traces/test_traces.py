from pathlib import Path

import pytest

from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.traces import TraceError, TracePod, read_nodes, read_pods

PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec"
NODES = "sn,cpu_milli,memory_mib,gpu,model"
POD = TracePod(
    "a",
    Demand(
        resources=(("cpu", 12000), ("memory", 2 << 30), ("pods", 1)),
        gpu=GpuRequest(share_milli=1000, models=("A10", "T4")),
    ),
)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "list.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


SAME_POD = {
    "clean": f"{PODS}\na,12000,2048,1,1000,A10|T4\n",
    "bom and crlf": f"\ufeff{PODS}\r\na,12000,2048,1,1000,A10|T4\r\n",
    "semicolons": f"sep=;\n{PODS.replace(',', ';')}\na;12000,0;2048;1;1000;A10|T4",
    "tabs": f"{PODS}\na,12000,2048,1,1000,A10|T4".replace(",", "\t"),
    "spaces": f'{PODS}\n a , 12000 , 2048, 1, 1000, " T4 | A10 | T4"\n',
    "title, blanks and comments": f"Pods\n\n{PODS}\n,,,\n# x\na,12000,2048,1,1000,A10|T4,,\n\n",
    "two files joined": f"{PODS}\n{PODS}\na,12000,2048,1,1000,A10|T4",
    "header case and order": "GPU Spec,qos,Name,CPU-milli,Memory (MiB),NUM_GPU,gpu_milli\n"
    "A10|T4,LS,a,12000,2048,1,1000",
    "floats": f"{PODS}\na,1.2E+04,2048.00,1.0,1000.0,A10|T4",
    "thousands": f'{PODS}\na,"12,000",2 048,1,"1,000.00",A10|T4',
}


@pytest.mark.parametrize("text", SAME_POD.values(), ids=SAME_POD)
def test_a_file_reads_the_same_however_it_was_saved(saved, text):
    assert read_pods(saved(text)) == [POD]


def test_a_pod_without_cards_takes_only_the_host(saved):
    pods = read_pods(saved(f"{PODS}\na,500,0,0,,\na,500,0,0,1000,T4"))
    assert pods == [TracePod("a", Demand(resources=(("cpu", 500), ("pods", 1))))] * 2


BAD_PODS = {
    "a fraction": ("a,1,1,1,0.5", "line 2: gpu_milli is '0.5': .*500 for a half"),
    "more than a card": ("a,1,1,1,1500", "gpu_milli is '1500': .* from 1 to 1000"),
    "no share": ("a,1,1,1,0", "gpu_milli is '0'"),
    "a short row": ("a,1,1,1,1\n\nb,1", "line 4: memory_mib is empty"),
    "negative": ("a,-1,1,1,1", "cpu_milli is '-1'"),
    "a unit": ("a,1,16Gi,1,1", "memory_mib is '16Gi': .*the unit is MiB"),
    "thousands or decimals": ("a,12.000,1,1,1", "cpu_milli is '12.000': .*thousands or decimals"),
    "huge": ("a,1e99,1,1,1", "cpu_milli is '1e99'"),
    "no name": (",1,1,1,1", "name is empty"),
    "no model in the list": ("a,1,1,1,1,||", "gpu_spec is '||'"),
    "too many values": ("a,12,000,1,1,1,T4", "line 2: 7 values under 6 columns"),
    "an unclosed quote": ('a,1,1,1,1,"T4\nb,1,1,1,1,\n', "line 2: .*unclosed quote"),
}


@pytest.mark.parametrize(("rows", "message"), BAD_PODS.values(), ids=BAD_PODS)
def test_a_bad_pod_is_named(saved, rows, message):
    with pytest.raises(TraceError, match=rf"list\.csv, .*{message.replace('||', '..')}"):
        read_pods(saved(f"{PODS}\n{rows}"))


BAD_NODES = {
    "empty": ("", "no column named sn, cpu_milli"),
    "a missing column": ("sn;cpu_milli;memory_mib;gpu\nn;1;1;1", "no column named model\\."),
    "a repeated column": (f"{NODES},gpu\nn,1,1,1,T4,2", "two columns are named gpu"),
    "no rows": (NODES, "lists no node"),
    "utf-16": (NODES.encode("utf-16"), "Save it as CSV UTF-8"),
    "a bad name": (f"{NODES}\nNode_1,1,1,1,T4", "line 2: sn is 'Node_1': .*lower-case"),
    "a repeated name": (f"{NODES}\nn,1,1,1,T4\nn,1,1,1,T4", "line 3: sn is 'n': line 2 has"),
    "no model": (f"{NODES}\nn,1,1,1,", "model is empty"),
    "too many cards": (f"{NODES}\nn,1,1,65,T4", "gpu is '65'"),
    "memory in GiB": (f"{NODES},vram_mib\nn,1,1,1,T4,16", "vram_mib is '16': .*MiB"),
}


@pytest.mark.parametrize(("text", "message"), BAD_NODES.values(), ids=BAD_NODES)
def test_a_bad_node_list_is_named(saved, text, message):
    with pytest.raises(TraceError, match=message):
        read_nodes(saved(text))


def test_a_missing_file_is_named():
    with pytest.raises(TraceError, match=r"cannot read absent\.csv: No such file"):
        read_nodes(Path("absent.csv"))


@pytest.mark.parametrize(
    ("model", "column", "mib"),
    [("A100", "40960", 40960), ("A100-40GB", "", 40960), ("A100", "", 81920), ("G2", "", 16384)],
    ids=["the column", "the model's name", "the table", "the default"],
)
def test_card_memory(saved, model, column, mib):
    (machine,) = read_nodes(saved(f"{NODES},vram_mib\nn,1,1,1,{model},{column}"))
    assert machine.cards[0].kind.vram_mib == mib


def test_cards_have_stable_distinct_uuids(saved):
    a, b, c = read_nodes(saved(f"{NODES}\na,8000,1024,2,T4\nb,1,1,2,T4\nc,1,1,0,"))
    assert a.allocatable == {"cpu": 8000, "memory": 1 << 30, "pods": 110}
    assert len({card.uuid for card in a.cards + b.cards}) == 4
    assert c.cards == ()
    assert read_nodes(saved(f"{NODES}\nb,1,1,2,T4")) == [b]
