"""Placement rules that we do not check. A pod with one is refused, never placed without it."""

from gpuweave.shared.api.pod import Pod


def unsupported_rules(pod: Pod) -> list[str]:
    """The fields that hold such rules."""
    return ["spec.resourceClaims"] if pod.spec.resource_claims else []


def unsupported_message(fields: list[str]) -> str:
    return (
        f"gpuweave cannot honour {', '.join(fields)}, and will not place the pod as if that "
        "were absent. Remove it, or ask for a whole card through another scheduler"
    )
