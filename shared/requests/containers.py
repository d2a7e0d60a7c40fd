"""Which of a pod's containers share its grant."""

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import decode_requests
from gpuweave.shared.requests.errors import shown
from gpuweave.shared.requests.values import read_list

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_KNOWN_PROXIES = frozenset(
    {
        "cloud-sql-proxy",
        "cloudsql-proxy",
        "consul-dataplane",
        "daprd",
        "envoy",
        "envoy-sidecar",
        "istio-proxy",
        "kube-rbac-proxy",
        "kuma-sidecar",
        "linkerd-proxy",
        "oauth-proxy",
        "oauth2-proxy",
        "queue-proxy",
        "vault-agent",
    }
)


def default_container(pod: Pod) -> tuple[str, ...]:
    """kubectl's default container, else the first that is not a known proxy."""
    preferred = pod.metadata.annotations.get(_DEFAULT_CONTAINER)
    if preferred and any(container.name == preferred for container in pod.spec.containers):
        return (preferred,)
    return _chosen_before(pod) or first_container(pod)


def _chosen_before(pod: Pod) -> tuple[str, ...]:
    """We are asked again after a later webhook, which may have put a container in front."""
    try:
        chosen = decode_requests(pod.metadata.annotations[names.REQUEST])[0].containers
    except (KeyError, ValueError):
        return ()
    return chosen if chosen in [(container.name,) for container in pod.spec.containers] else ()


def first_container(pod: Pod) -> tuple[str, ...]:
    """Leaves aside a known proxy, which an earlier webhook may have put in front."""
    present = [container.name for container in pod.spec.containers]
    return tuple([name for name in present if name not in _KNOWN_PROXIES] or present)[:1]


def named_containers(pod: Pod, text: str) -> tuple[str, ...]:
    """The containers that `text` lists, in the pod's order. Raises ValueError, as values do."""
    present = [container.name for container in (*pod.spec.init_containers, *pod.spec.containers)]
    wanted = set(read_list(text))
    unknown = wanted.difference(present)
    if unknown or not wanted:
        what = f"names {shown(min(unknown))}, which the pod lacks" if unknown else "is empty"
        raise ValueError(f"{what}: write one or more of {', '.join(present)}")
    return tuple(name for name in present if name in wanted)
