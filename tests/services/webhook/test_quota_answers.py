"""Which of the quota service's answers the webhook keeps."""

import pytest

from gpuweave.services.webhook.quotas import _MOST_KEPT, QuotaAnswers
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.quota import GpuQuota, QuotaDefaults
from gpuweave.shared.api.quota_messages import AdmitReply
from gpuweave.shared.api.request import GpuRequest


class QuotaService:
    """Agrees with the caller's revision, unless it is given another."""

    revision = None

    async def call(self, endpoint, request, timeout):
        return AdmitReply(QuotaDefaults(), [], self.revision or request.revision, lasting=True)


@pytest.fixture
def service():
    return QuotaService()


@pytest.fixture
def answers(service):
    async def bus():
        return service

    answers = QuotaAnswers(None, bus)
    for namespace in "ab":
        see(answers, namespace, generation=1)
    return answers


def see(answers, namespace, generation):
    quota = GpuQuota(ObjectMeta("team", namespace, uid=namespace, generation=generation))
    answers.watch._changed(quota, quota if generation else None)


@pytest.mark.parametrize(
    ("generation", "is_kept"), [(1, True), (2, False), (0, False)], ids=["status", "spec", "gone"]
)
async def test_answers_are_forgotten_with_the_spec_that_they_came_from(
    answers, generation, is_kept
):
    for namespace in "ab":
        await answers.ask(namespace, ())

    see(answers, "a", generation)

    assert bool(answers.kept("a", ())) == is_kept
    assert answers.kept("b", ())
    assert answers._count == len(answers._kept) == 1 + is_kept


async def test_an_answer_from_another_revision_is_not_kept(answers, service):
    service.revision = "newer"

    assert (await answers.ask("a", ())).revision == "newer"
    assert answers.kept("a", ()) is None


async def test_a_namespace_that_fills_the_cache_loses_only_its_own_answers(answers):
    await answers.ask("b", ())

    for size in range(1, _MOST_KEPT + 1):
        await answers.ask("a", (GpuRequest(vram_mib=size),))

    assert answers.kept("a", (GpuRequest(vram_mib=1),)) is None
    assert answers.kept("b", ())
