"""Settings: each field of a service's struct is read from `GPUWEAVE_<FIELD>`."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

import msgspec

from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.errors import GpuweaveError

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """What every service has."""

    namespace: str = SYSTEM_NAMESPACE
    nats_url: str = "nats://127.0.0.1:4222"
    nats_credentials: str = ""
    """A folder with `username`, `password` and perhaps `ca.crt`: a mounted Secret."""
    host: str = "0.0.0.0"
    health_port: Port = 8080
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    strict_certificates: bool = True


S = TypeVar("S", bound=Settings)


def read_settings(type_: type[S], environ: Mapping[str, str]) -> S:
    """Reports every bad value at once."""
    values = {}
    problems = []
    for field in msgspec.structs.fields(type_):
        variable = f"GPUWEAVE_{field.name.upper()}"
        if variable not in environ:
            continue
        try:
            text = environ[variable].encode().decode().strip()
            values[field.name] = msgspec.convert(text, field.type, strict=False)
        except UnicodeError:
            problems.append(f"{variable} is not UTF-8 text")
        except msgspec.ValidationError as error:
            problems.append(
                f"{variable}={environ[variable]!r}: {error} (the default is {field.default!r})"
            )
    if problems:
        raise GpuweaveError("; ".join(problems))
    return type_(**values)
