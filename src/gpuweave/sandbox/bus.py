"""Brings NATS up as the chart does: bus-keeper first, then the server. Secrets become files."""

import ssl
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from gpuweave.sandbox.folder import Folder
from gpuweave.sandbox.handle import Sandbox
from gpuweave.sandbox.nats_servers import keeper_of
from gpuweave.sandbox.waiting import together
from gpuweave.services.bus_keeper.accounts import OPERATOR, read_integrator, secret_names
from gpuweave.services.bus_keeper.vault import SECRET_NAME, password_key
from gpuweave.shared.api.meta import SECRETS, Secret
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.private_files import write_private


def read_integrator_flag(text: str) -> tuple[str, list[str]]:
    name, _, rest = text.partition("=")
    name, namespaces = name.strip(), rest.replace(",", " ").split()
    try:
        read_integrator(name, {"namespaces": namespaces})
    except msgspec.ValidationError as error:
        raise GpuweaveError(
            f"--integrator {text!r}: write a name and up to 50 namespaces, in lower case, as in "
            "queue=research,vision or queue='*'"
        ) from error
    return name, namespaces


async def start_bus(sandbox: Sandbox, kube: Kube) -> None:
    folder = Folder(sandbox.directory)
    # The `env` file was written with this one.
    chosen = {password_key(OPERATOR): urlsplit(sandbox.nats_url.split(",")[0]).password}
    await kube.patch(SECRETS.path(SYSTEM_NAMESPACE, SECRET_NAME), {"stringData": chosen})
    await together(*(sandbox.start(keeper_of(name)) for name in sandbox.nats_servers))
    for user, name in secret_names(()).items():
        secret = await kube.get(SECRETS.path(SYSTEM_NAMESPACE, name), Secret)
        folder.bus_login(user).mkdir()
        for key, value in secret.data.items():
            write_private(folder.bus_login(user) / key, value.decode())
    usual = ssl.get_default_verify_paths().cafile
    trusted = (Path(path).read_text() for path in (usual, folder.bus_authority) if path)
    write_private(folder.trust_bundle, "\n".join(trusted))
    await together(*map(sandbox.start, sandbox.nats_servers))
    await sandbox.wait_for_store()
