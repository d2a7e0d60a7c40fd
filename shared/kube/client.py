"""Raw JSON calls to the API server, on kubernetes_asyncio's credentials and connection pool.

The generated methods build models, which costs 80 times what decoding a narrow struct does.
"""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
import msgspec
import yaml
from kubernetes_asyncio import config
from kubernetes_asyncio.client import ApiClient, Configuration

from gpuweave.shared.errors import GpuweaveError

T = TypeVar("T")
Query = Mapping[str, str]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

_DEADLINE_SECONDS = 30.0
_CONFIG_ERRORS = (config.ConfigException, OSError, yaml.YAMLError)


class KubeError(GpuweaveError):
    """A call failed."""


class KubeUnreachable(KubeError):
    """No answer came, so a write may or may not have happened."""


class KubeRefusal(KubeError):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class NotFound(KubeRefusal):
    pass


class Conflict(KubeRefusal):
    pass


class _Status(msgspec.Struct):
    message: str


class Kube:
    """One connection pool. Use it as an async context manager."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._api = ApiClient(configuration)
        self._session: aiohttp.ClientSession = self._api.rest_client.pool_manager

    @classmethod
    async def connect(
        cls,
        kubeconfig: Path | None = None,
        *,
        context: str | None = None,
        strict_certificates: bool = True,
    ) -> Self:
        """Uses `kubeconfig`, else $KUBECONFIG, else the pod's account, else ~/.kube/config."""
        configuration = Configuration()
        # Reading proxy variables costs two thread hops a call.
        configuration.trust_env = False
        configuration.disable_strict_ssl_verification = not strict_certificates
        path = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
        try:
            if not path and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(configuration)
            else:
                await config.load_kube_config(path or None, context, configuration)
        except _CONFIG_ERRORS as error:
            raise KubeError(
                f"cannot load the kubeconfig {path or '~/.kube/config'}: {error}. "
                "Set KUBECONFIG; for a sandbox, source the `env` file in its folder"
            ) from error
        return cls(configuration)

    def separate_pool(self) -> "Kube":
        """The same credentials, for calls that must never queue behind others."""
        return Kube(self._configuration)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._api.close()

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Query | None = None,
        content_type: str = "application/json",
        timeout: float = _DEADLINE_SECONDS,
    ) -> bytes:
        data = None if body is None else msgspec.json.encode(body)
        async with self.open(method, path, data, query, content_type, timeout) as response:
            return await response.read()

    async def get(self, path: str, type_: type[T], *, query: Query | None = None) -> T:
        return msgspec.json.decode(await self.call("GET", path, query=query), type=type_)

    async def find(self, path: str, type_: type[T]) -> T | None:
        try:
            return await self.get(path, type_)
        except NotFound:
            return None

    async def create(self, path: str, body: Any, *, query: Query | None = None) -> bytes:
        return await self.call("POST", path, body, query=query)

    async def patch(self, path: str, body: Any, content_type: str = MERGE_PATCH) -> bytes:
        return await self.call("PATCH", path, body, content_type=content_type)

    async def delete(self, path: str, options: Any = None) -> bytes:
        return await self.call("DELETE", path, options)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        data: bytes | None,
        query: Query | None,
        content_type: str,
        timeout: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, still unread. `timeout` covers reading it too."""
        configuration = self._configuration
        headers = {"Content-Type": content_type, "User-Agent": "gpuweave"}
        # This call is what re-reads a rotated service account token.
        if token := await configuration.get_api_key_with_prefix("BearerToken"):
            headers["Authorization"] = token
        try:
            async with self._session.request(
                method,
                f"{configuration.host}{path}",
                params=query,
                data=data,
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=timeout),
                proxy=configuration.proxy,
                server_hostname=configuration.tls_server_name,
            ) as response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise await _refusal(response)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or f"no answer in {timeout:g} s"
            raise KubeUnreachable(
                f"cannot reach the API server at {configuration.host}: {cause}"
            ) from error


def default_namespace(context: str | None = None) -> str:
    """The namespace that kubectl would use."""
    try:
        contexts, current = config.list_kube_config_contexts(os.environ.get("KUBECONFIG") or None)
    except _CONFIG_ERRORS:
        return "default"
    chosen: Any = next((entry for entry in contexts if entry["name"] == context), current)
    return str(chosen["context"].get("namespace") or "default")


async def _refusal(response: aiohttp.ClientResponse) -> KubeRefusal:
    text = await response.text(errors="replace")
    try:
        message = msgspec.json.decode(text, type=_Status).message
    except msgspec.DecodeError:
        message = f"{response.status} for {response.url.path}: {text.strip()[:200]}"
    retry_after = response.headers.get("Retry-After", "")
    kind = {404: NotFound, 409: Conflict}.get(response.status, KubeRefusal)
    return kind(response.status, message, float(retry_after) if retry_after.isdigit() else 0)
