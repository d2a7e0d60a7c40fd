import subprocess
import sys


def test_commands_that_only_ask_the_bus_load_nothing_for_the_cluster():
    script = (
        "import sys, gpuweave.cli.request, gpuweave.cli.cost, gpuweave.cli.explain;"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "nats" in loaded
    assert not {"kubernetes_asyncio", "numpy", "rich"}.intersection(loaded)


def test_a_service_loads_no_generated_kubernetes_code_yet_the_library_stays_whole():
    script = (
        "import sys, gpuweave.cli.serve, gpuweave.services.gpu_allocator.service;"
        "print(*sys.modules);"
        "from kubernetes_asyncio import client, watch;"
        "assert client.CoreV1Api and client.V1Pod is client.models.V1Pod and watch.Watch"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "kubernetes_asyncio.client.api_client" in loaded
    generated = ("kubernetes_asyncio.client.api.", "kubernetes_asyncio.client.models.")
    assert [name for name in loaded if name.startswith(generated)] == []
