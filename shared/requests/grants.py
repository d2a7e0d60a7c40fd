"""From what each container needs to the grants of the pod."""

from collections.abc import Mapping

from msgspec.structs import replace

from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest, Requests

Needs = Mapping[str, GpuRequest]
"""By container name."""


def whole_cards(count: int) -> GpuRequest:
    return GpuRequest(count=count, share_milli=WHOLE_CARD)


def are_whole_cards(needs: Needs) -> bool:
    return bool(needs) and all(need.share_milli == WHOLE_CARD for need in needs.values())


def pod_grants(pod: Pod, needs: Needs) -> Requests:
    """A grant for each app container and sidecar. Other init containers borrow the former.

    A sidecar already runs while later init containers do, so its grant is never lent.
    """
    grants = [
        replace(needs[container.name], containers=(container.name,))
        for container in pod.spec.containers
        if container.name in needs
    ]
    starters = [container for container in pod.spec.init_containers if container.name in needs]
    for container in starters:
        if not container.is_sidecar:
            _lend(grants, container.name, needs[container.name])
    sidecars = (replace(needs[c.name], containers=(c.name,)) for c in starters if c.is_sidecar)
    return (*grants, *sidecars)


def _lend(grants: list[GpuRequest], container: str, need: GpuRequest) -> None:
    missing = need.count
    unused = list(range(len(grants)))
    while missing > 0 and unused:
        index = min(unused, key=lambda index: _cost(grants[index], need, missing))
        unused.remove(index)
        grant = _grown(grants[index], need)
        if grant.count > missing and grant != grants[index]:
            # Only the cards that it borrows need to grow.
            grants.append(replace(grants[index], count=grant.count - missing))
            grant = replace(grant, count=missing)
        grants[index] = replace(grant, containers=(*grant.containers, container))
        missing -= grant.count
    if missing > 0:
        grants.append(replace(need, count=missing, containers=(container,)))


def _cost(grant: GpuRequest, need: GpuRequest, missing: int) -> tuple[int, ...]:
    """The least growth comes first, and then the nearest number of cards."""
    growth = zip(_amounts(_grown(grant, need)), _amounts(grant), strict=True)
    return (
        *((new - old) * min(grant.count, missing) for new, old in growth),
        abs(grant.count - missing),
    )


def _amounts(request: GpuRequest) -> tuple[int, int, int, int]:
    """The share, memory as a fraction, memory in MiB, and compute."""
    has_memory = request.vram_mib or request.vram_milli
    vram_milli = request.vram_milli if has_memory else request.compute_milli
    share = request.share_milli
    return share, max(share, vram_milli), request.vram_mib, max(share, request.compute_milli)


def _grown(grant: GpuRequest, need: GpuRequest) -> GpuRequest:
    if replace(need, count=grant.count, containers=grant.containers) == grant:
        return grant
    if WHOLE_CARD in (grant.share_milli, need.share_milli):
        return replace(whole_cards(grant.count), containers=grant.containers)
    _, vram_milli, vram_mib, compute_milli = map(max, _amounts(grant), _amounts(need))
    limits = (grant.compute_limit_milli, need.compute_limit_milli)
    return replace(
        grant,
        vram_milli=vram_milli,
        vram_mib=vram_mib,
        compute_milli=compute_milli,
        compute_limit_milli=max(limits) if all(limits) else 0,
    )
