import pytest
from hypothesis import HealthCheck, Phase, settings

from benchmarks.browser import browser_page
from gpuweave.shared.kube.client import Kube
from tests.support.denials import DENIALS
from tests.support.harness import sandbox_for_tests

pytest_plugins = ["tests.support.workers"]

settings.register_profile(
    "suite",
    derandomize=True,
    database=None,
    deadline=None,
    # Shrinking a state machine's failure can outlast the test's time limit, which would hide it.
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "long", settings.get_profile("suite"), derandomize=False, max_examples=2000, phases=list(Phase)
)
settings.load_profile("suite")


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """The API server with the chart applied, and NATS. No services and no nodes."""
    with sandbox_for_tests(tmp_path_factory.mktemp("control-plane"), bare=True, services=()) as box:
        yield box


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """A bare sandbox with every service and no nodes."""
    with sandbox_for_tests(tmp_path_factory.mktemp("sandbox"), bare=True) as box:
        yield box


@pytest.fixture
async def kube(sandbox):
    async with await Kube.connect(sandbox.kubeconfig) as client:
        yield client


@pytest.fixture(autouse=True)
def no_service_is_denied(request):
    yield
    denied = DENIALS.new()
    if not request.node.get_closest_marker("provokes_denials"):
        assert denied == []


@pytest.fixture
async def page():
    async with browser_page() as page:
        yield page
        assert page.errors == []
