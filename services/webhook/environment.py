"""The variables through which a container gets its cards, or is kept from all of them."""

import re
from functools import lru_cache

from gpuweave.services.webhook.patch import Admission, add, remove
from gpuweave.services.webhook.pod import EnvVar, ReviewedContainer
from gpuweave.shared.api import names
from gpuweave.shared.api.grant import COMPUTE_LIMIT, GRANT_VARIABLES, MEMORY_LIMIT, VISIBLE_DEVICES
from gpuweave.shared.requests.reading import Client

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


def _connection(prefix: str) -> tuple[EnvVar, ...]:
    """A connection is named after its pod, which may have no name yet at admission."""
    return tuple(
        EnvVar(f"{prefix}_CONNECTION_{field.upper()}", value_from=_from_field(f"metadata.{field}"))
        for field in ("name", "namespace")
    )


def client_variables(client: Client) -> tuple[EnvVar, ...]:
    return _connection("GPUWEAVE") + (_connection("TENSOR_FUSION") if client.remote else ())


def grant_variables(container: ReviewedContainer, cards: int) -> tuple[EnvVar, ...]:
    # We cannot see what envFrom holds, but an `env` entry of the same name beats it.
    return _grant_variables(container.name, cards if container.env_from else 0)


@lru_cache(maxsize=1024)
def _grant_variables(container: str, pinned_cards: int) -> tuple[EnvVar, ...]:
    sources = {variable: variable for variable in GRANT_VARIABLES}
    for limit in (MEMORY_LIMIT, COMPUTE_LIMIT):
        sources |= {f"{limit}_{index}": limit for index in range(pinned_cards)}
    return tuple(
        EnvVar(name=name, value_from=from_annotation(container, source))
        for name, source in sources.items()
    )


def dpu_variable(container: ReviewedContainer) -> EnvVar:
    source = from_annotation(container.name, names.DPU_VARIABLE)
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
        if (_OVERRIDE.fullmatch(variable.name) and variable != _ALWAYS_THROTTLE)
        or ("_CONNECTION_" in variable.name and any(w.name == variable.name for w in wanted))
    ]
    if len(rivals) == len(wanted) and env[: len(wanted)] == wanted:
        return

    if rivals:
        steps += [remove(f"{path}/env/{index}") for index in reversed(rivals)]
        dropped = (env[index] for index in rivals)
        if lost := sorted({v.name for v in dropped if not (v in wanted or _is_ours(v))}):
            warnings.append(
                f"container {container.name!r} sets {', '.join(lost)}, which is dropped: "
                "its cards and limits come from the pod's grant"
            )
    # First in the list, because $(NAME) in the user's own entries sees only earlier ones.
    steps += [add(f"{path}/env/{index}", variable) for index, variable in enumerate(wanted)]


def from_annotation(container: str, variable: str) -> dict[str, dict[str, str]]:
    return _from_field(f"metadata.annotations['{names.env_annotation(container, variable)}']")


def _from_field(path: str) -> dict[str, dict[str, str]]:
    # With the API server's default spelled out, a second review finds nothing to change.
    return {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}


def _is_ours(variable: EnvVar) -> bool:
    return variable in NO_CARDS or names.ENV_DOMAIN in str(variable.value_from)
