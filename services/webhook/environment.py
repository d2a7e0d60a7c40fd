"""The variables through which a container gets its cards, or is kept from all of them."""

import re
from functools import lru_cache

from gpuweave.services.webhook.patch import Admission, add, remove
from gpuweave.services.webhook.pod import EnvVar, ReviewedContainer
from gpuweave.shared.api import names
from gpuweave.shared.api.grant import COMPUTE_LIMIT, GRANT_VARIABLES, MEMORY_LIMIT, VISIBLE_DEVICES

# Unset is not enough: CUDA images set the variable to `all` themselves.
NO_CARDS = (EnvVar(name=VISIBLE_DEVICES, value="void"),)

# HAMi-core prefers a limit for one card to the general one, and has switches that lift both.
_ALWAYS_THROTTLE = EnvVar(name="GPU_CORE_UTILIZATION_POLICY", value="force")
_SWITCHES = ("CUDA_DISABLE_CONTROL", _ALWAYS_THROTTLE.name)
_OVERRIDE = re.compile(
    "|".join(
        (
            *GRANT_VARIABLES,
            rf"(?:{MEMORY_LIMIT}|{COMPUTE_LIMIT})_\d+",
            *_SWITCHES,
            names.DPU_VARIABLE,
        )
    )
)


def grant_variables(container: ReviewedContainer, cards: int) -> tuple[EnvVar, ...]:
    # We cannot see what envFrom holds, but an `env` entry of the same name beats it.
    return _grant_variables(container.name, cards if container.env_from else 0)


@lru_cache(maxsize=1024)
def _grant_variables(container: str, pinned_cards: int) -> tuple[EnvVar, ...]:
    sources = {variable: variable for variable in GRANT_VARIABLES}
    for limit in (MEMORY_LIMIT, COMPUTE_LIMIT):
        sources |= {f"{limit}_{index}": limit for index in range(pinned_cards)}
    return tuple(
        EnvVar(name=name, value_from=_from_annotation(container, source))
        for name, source in sources.items()
    )


def dpu_variable(container: ReviewedContainer) -> EnvVar:
    source = _from_annotation(container.name, names.DPU_VARIABLE)
    return EnvVar(name=names.DPU_VARIABLE, value_from=source)


def set_variables(
    admission: Admission, path: str, container: ReviewedContainer, wanted: tuple[EnvVar, ...]
) -> None:
    """Leaves `wanted` in sole charge, with a warning if that undoes a user's value."""
    steps, warnings = admission
    env = container.env
    if not env:
        steps.append(add(f"{path}/env", wanted))
        return
    rivals = [
        index
        for index, variable in enumerate(env)
        if _OVERRIDE.fullmatch(variable.name) and variable != _ALWAYS_THROTTLE
    ]
    if len(rivals) == len(wanted) and env[: len(wanted)] == wanted:
        return

    if rivals:
        steps += [remove(f"{path}/env/{index}") for index in reversed(rivals)]
        if lost := sorted({env[index].name for index in rivals if not _is_ours(env[index])}):
            warnings.append(
                f"container {container.name!r} sets {', '.join(lost)}, which is dropped: "
                "its cards and limits come from the pod's grant"
            )
    # First in the list, because $(NAME) in the user's own entries sees only earlier ones.
    steps += [add(f"{path}/env/{index}", variable) for index, variable in enumerate(wanted)]


def _from_annotation(container: str, variable: str) -> dict[str, dict[str, str]]:
    path = f"metadata.annotations['{names.env_annotation(container, variable)}']"
    # With the API server's default spelled out, a second review finds nothing to change.
    return {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}


def _is_ours(variable: EnvVar) -> bool:
    return variable in NO_CARDS or names.ENV_DOMAIN in str(variable.value_from)
