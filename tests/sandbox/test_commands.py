"""`gpuweave sandbox`, as a user runs it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpuweave.sandbox.handle import Sandbox
from gpuweave.sandbox.processes import SERVICES
from tests.support.harness import sandbox_for_tests


@pytest.fixture
def directory(tmp_path):
    yield tmp_path / "box"
    run(tmp_path / "box", "down")


def command(directory, *arguments):
    return [sys.executable, "-m", "gpuweave", "sandbox", *arguments, "--dir", directory]


def run(directory, *arguments, **environ):
    return subprocess.run(
        command(directory, *arguments), env=os.environ | environ, capture_output=True, text=True
    )


def processes_in(directory):
    """Every process of a sandbox works in its folder, or names it."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            seen = f"{(entry / 'cwd').readlink()} {(entry / 'cmdline').read_bytes()}"
        except OSError:
            continue
        if str(directory) in seen:
            found.append(int(entry.name))
    return found


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()


def test_a_detached_sandbox_from_up_to_down(directory, tmp_path, control_plane):
    fleet = tmp_path / "fleet.csv"
    fleet.write_text("sn,cpu_milli,memory_mib,gpu,model\nn1,8000,32768,2,T4\n")
    up = run(directory, "up", "--detach", "--bare", "--replicas", "2", "--fleet", fleet)
    assert up.returncode == 0, up.stderr
    assert directory.stat().st_mode & 0o777 == 0o700
    assert {path.stem for path in directory.glob("run/*.pid")} == {
        *("sandbox", "etcd", "kube-apiserver", "nats", "bus-keeper", "karpenter"),
        *SERVICES,
        *(f"{service}-2" for service in SERVICES if service != "node-agent"),
    }
    box = Sandbox(directory)

    def kubectl(*arguments, environ=box.environ):
        return subprocess.check_output(["kubectl", *arguments], env=environ, text=True)

    assert kubectl("get", "gpunodes", "-o", "name") == "gpunode.gpuweave.io/n1\n"
    assert "gpunode.gpuweave.io/n1\n" not in kubectl(
        "get", "gpunodes", "-o", "name", environ=control_plane.environ
    )
    account = ("--kubeconfig", box.service_kubeconfig("webhook"))
    assert "gpuweave-system:gpuweave-webhook" in kubectl(*account, "auth", "whoami")
    assert "already running" in run(directory, "up").stderr

    pid = box.pid("webhook")
    assert run(directory, "stop", "webhook").returncode == 0
    assert pid not in processes_in(directory)
    share = ("--image=x", "--annotations=gpuweave.io/share=0.5", "--dry-run=server")
    assert kubectl("run", "p", *share, "-o", "jsonpath={.spec.schedulerName}") == "gpuweave"
    assert run(directory, "start", "webhook").returncode == 0
    assert box.pid("webhook") in processes_in(directory)

    assert run(directory, "start", "kube-scheduler").returncode == 0
    kubectl("run", "plain", "--image=x")
    kubectl("wait", "pod/plain", "--for=jsonpath={.spec.nodeName}=n1")

    assert run(directory, "down").returncode == 0
    assert processes_in(directory) == []
    assert "no sandbox is running" in run(directory, "start", "nats").stderr


def test_no_signal_leaves_a_process_behind_or_the_folder_unusable(directory):
    for number, target in [
        (signal.SIGINT, "up"),
        (signal.SIGKILL, "up"),
        (signal.SIGKILL, "keeper"),
        (signal.SIGTERM, "up"),
    ]:
        (directory / "run/nats.pid").unlink(missing_ok=True)
        with subprocess.Popen(command(directory, "up"), stderr=subprocess.PIPE, text=True) as up:
            # `up` has a time limit of its own for each step.
            while up.poll() is None and not (directory / "run/nats.pid").exists():
                time.sleep(0.05)
            assert up.poll() is None, up.stderr.read()
            keeper = int((directory / "run/sandbox.pid").read_text())
            os.kill(up.pid if target == "up" else keeper, number)
            assert "Traceback" not in up.stderr.read()
        assert up.returncode != 0
        assert eventually(lambda: not processes_in(directory))


def test_deleting_the_folder_ends_the_sandbox(directory):
    with sandbox_for_tests(directory, bare=True, services=()):
        shutil.rmtree(directory / "state", ignore_errors=True)
        assert eventually(lambda: not processes_in(directory))


def test_a_failed_start_names_the_cause_and_leaves_nothing(directory, tmp_path):
    broken = tmp_path / "nats-server"
    broken.write_text("#!/bin/sh\necho the disk is full\nexit 1\n")
    broken.chmod(0o755)
    up = run(directory, "up", "--detach", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert up.returncode == 1
    assert "nats exited while starting" in up.stderr
    assert "the disk is full" in up.stderr
    assert processes_in(directory) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(["up", "--fleet", "missing.csv"], "missing.csv", id="no fleet file"),
        pytest.param(["up", "--replicas", "0"], "from 1 to 9", id="no replicas"),
        pytest.param(["stop", "nats"], "no sandbox is running", id="no sandbox"),
    ],
)
def test_bad_input_starts_nothing(tmp_path, arguments, message):
    result = run(tmp_path / "box", *arguments)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "box").exists()
