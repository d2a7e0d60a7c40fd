"""Says in each WorkloadProfile's status whether pods can use it."""

from gpuweave.shared.api.profile import PROFILES, ProfileStatus, WorkloadProfile
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.conditions import condition
from gpuweave.shared.kube.status import replace_status
from gpuweave.shared.requests.profiles import profile_problems


async def reconcile_profile(kube: Kube, profile: WorkloadProfile) -> None:
    before = profile.status.conditions if profile.status else ()
    problems = profile_problems(profile.spec)
    reason = "InvalidSpec" if problems else "Valid"
    valid = condition(before, "Valid", not problems, reason, "; ".join(problems))
    status = ProfileStatus(profile.metadata.generation, (valid,))
    if status != profile.status:
        await replace_status(kube, PROFILES, profile.metadata, status)
