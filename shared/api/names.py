"""The public names that gpuweave writes on, and reads from, Kubernetes objects."""

GROUP = "gpuweave.io"
API_VERSION = f"{GROUP}/v1alpha1"
PREFIX = f"{GROUP}/"

SCHEDULER = "gpuweave"
SYSTEM_NAMESPACE = "gpuweave-system"
CARD_MODELS_CONFIG_MAP = "gpuweave-card-models"
NATIVE_GPU = "nvidia.com/gpu"

# Written at admission.
REQUEST = f"{PREFIX}request"
TRACEPARENT = f"{PREFIX}traceparent"

# Written by gpu-allocator alone.
ALLOCATION = f"{PREFIX}allocation"
FENCE = f"{PREFIX}fence"
ENV_DOMAIN = f"env.{GROUP}"


def env_annotation(container: str, variable: str) -> str:
    """The annotation that the downward API turns into `variable` in `container`."""
    # The container goes in the prefix: a key's name part holds only 63 characters.
    return f"{container}.{ENV_DOMAIN}/{variable}"
