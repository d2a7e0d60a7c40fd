import csv
import json
import shutil
import subprocess
import sys
from inspect import signature
from pathlib import Path
from typing import get_args

import pytest

from gpuweave.cli.simulate import simulate
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.placement.packing.policies import DEFAULT_POLICY, POLICIES

EXAMPLES = Path(__file__).parents[2] / "examples"
NODES, PODS = EXAMPLES / "nodes.csv", EXAMPLES / "pods.csv"


def test_the_example(tmp_path):
    out = tmp_path / "out.csv"
    command = ["simulate", "--nodes", NODES, "--pods", PODS, "--placements", out, "--json"]
    done = subprocess.run([sys.executable, "-m", "gpuweave", *command], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(done.stdout) == {
        "policy": "pack",
        "nodes": 4,
        "cards": 8,
        "placed": 10,
        "unplaced": 1,
        "grantedPercent": 70.31,
    }
    header, *rows = csv.reader(out.read_text().splitlines())
    where = {name: (node, gpus) for name, node, gpus in rows}
    assert header == ["name", "node", "gpus"]
    assert list(where) == [line.split(",")[0] for line in PODS.read_text().splitlines()[1:]]
    assert where["etl"] == ("batch-1", "")
    assert where["finetune"] == ("train-1", "0|1")
    assert where["pretrain"] == ("", "")


def test_every_policy_is_offered():
    option = signature(simulate).parameters["policy"]
    assert (get_args(option.annotation), option.default) == (tuple(POLICIES), DEFAULT_POLICY)


def test_no_pod_limit_turns_a_pod_away(tmp_path, capsys):
    nodes, pods = tmp_path / "nodes.csv", tmp_path / "pods.csv"
    nodes.write_text("sn,cpu_milli,memory_mib,gpu,model\nn,1000,1000,1,T4")
    pods.write_text("name,cpu_milli,memory_mib,num_gpu,gpu_milli\n" + "same,1,1,1,5\n" * 201)
    simulate(nodes=nodes, pods=pods)
    assert "placed    200\nunplaced  1\ngranted   100.00%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "message"),
    [("pods.csv", "is an input file"), ("absent/out.csv", "make the folder"), (".", "directory")],
)
def test_a_bad_output_path_harms_nothing(tmp_path, name, message):
    pods = Path(shutil.copy(PODS, tmp_path))
    with pytest.raises(GpuweaveError, match=message):
        simulate(nodes=NODES, pods=pods, placements=tmp_path / name)
    assert pods.read_text() == PODS.read_text()
