"""Keeps the Secrets and the server's files current.

Replicas need no leader: one conditional write settles the vault, and all else follows from it.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from gpuweave.services.bus_keeper.accounts import accounts, read_integrator, secret_names
from gpuweave.services.bus_keeper.server_files import ServerFiles
from gpuweave.services.bus_keeper.vault import SECRET_NAME, completed, password_key
from gpuweave.shared.api.callers import Integrator
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import CONFIG_MAPS, SECRETS, ConfigMap, Secret
from gpuweave.shared.api.names import BUS_CONFIG_MAP
from gpuweave.shared.bus.access import Login
from gpuweave.shared.certificates import read_identity
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict, Kube, KubeError
from gpuweave.shared.kube.informer import watch_one

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 60
_RETRY_SECONDS = 1


class BusKeeper:
    def __init__(self, kube: Kube, namespace: str, files: ServerFiles) -> None:
        self.written = asyncio.Event()
        self.expires_at = 0.0
        self._kube = kube
        self._namespace = namespace
        self._files = files
        self._changed = asyncio.Event()
        self.settings = watch_one(
            kube, CONFIG_MAPS, namespace, BUS_CONFIG_MAP, ConfigMap, self._note_change
        )
        self.vault = watch_one(kube, SECRETS, namespace, SECRET_NAME, Secret, self._note_change)

    async def run(self) -> None:
        await self.settings.synced.wait()
        await self.vault.synced.wait()
        while True:
            self._changed.clear()
            try:
                pause = _RECHECK_SECONDS if await self._step() else _RETRY_SECONDS
            except GpuweaveError as error:
                log.warning("cannot keep the bus's credentials current, retrying: %s", error)
                pause = _RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._changed.wait()

    def _note_change(self, *_: object) -> None:
        self._changed.set()

    async def _step(self) -> bool:
        """Says whether all is done."""
        settings, vault = self.settings.only(), self.vault.only()
        if settings is None or vault is None:
            raise GpuweaveError(
                f"the ConfigMap {BUS_CONFIG_MAP} or the Secret {SECRET_NAME} is missing. "
                "Install or upgrade the chart"
            )
        hosts, integrators = _read_settings(settings.data)
        secrets = secret_names(integrators)
        wanted = completed(vault.data, secrets, hosts, time.time())
        if wanted != vault.data:
            with suppress(Conflict):
                await self._replace(vault, wanted)
            return False

        def password(user: str) -> str:
            return wanted[password_key(user)].decode(errors="replace")

        reloaded = self._files.update(wanted, accounts(integrators, password))
        self.expires_at = identity.expires_at if (identity := read_identity(wanted)) else 0
        ca = wanted["ca.crt"].decode()
        done = [
            await self._hand_out(name, Login(user, password(user), ca))
            for user, name in secrets.items()
        ]
        self.written.set()
        return reloaded and all(done)

    async def _hand_out(self, name: str, login: Login) -> bool:
        try:
            secret = await self._kube.get(SECRETS.path(self._namespace, name), Secret)
            if secret.data != login.secret_data():
                await self._replace(secret, login.secret_data())
        except Conflict:
            return False
        except KubeError as error:
            log.warning("cannot fill the Secret %s, retrying: %s", name, error)
            return False
        return True

    async def _replace(self, secret: Secret, data: Mapping[str, bytes]) -> None:
        patch = {
            "metadata": {"resourceVersion": secret.metadata.resource_version},
            "data": {**dict.fromkeys(secret.data), **data},
        }
        await self._kube.patch(SECRETS.path(self._namespace, secret.metadata.name), patch)
        log.info("wrote the Secret %s", secret.metadata.name)


def _read_settings(data: Mapping[str, str]) -> tuple[list[str], list[Integrator]]:
    try:
        hosts = decode_json(data["hosts"], list[str])
        entries = decode_json(data["integrators"], dict[str, object])
    except (KeyError, msgspec.DecodeError) as error:
        raise GpuweaveError(f"the ConfigMap {BUS_CONFIG_MAP} is damaged: {error}") from error
    integrators = []
    for name, entry in entries.items():
        try:
            integrators.append(read_integrator(name, entry))
        except msgspec.ValidationError as error:
            log.error("the integrator %r gets no account: %s", name, error)
    return hosts, integrators
