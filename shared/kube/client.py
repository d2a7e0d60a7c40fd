"""Raw JSON calls to the API server, on kubernetes_asyncio's credentials and connection pool.

The generated methods build models, which costs 80 times what decoding a narrow struct does.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
import msgspec

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.kubeconfig import KubeconfigError, load_credentials
from gpuweave.shared.kube.library import ApiClient, Configuration

T = TypeVar("T")
Query = Mapping[str, str]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

_DEADLINE_SECONDS = 30.0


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

    def __init__(self, configuration: Configuration, compress: bool) -> None:
        self._configuration = configuration
        self._compress = compress
        self._api = ApiClient(configuration)
        self._session: aiohttp.ClientSession = self._api.rest_client.pool_manager

    @classmethod
    async def connect(
        cls,
        kubeconfig: Path | None = None,
        *,
        context: str | None = None,
        strict_certificates: bool = True,
        compress: bool = True,
    ) -> Self:
        """Uses `kubeconfig`, else $KUBECONFIG, else ~/.kube/config, else the pod's account."""
        configuration = Configuration()
        # Reading proxy variables costs two thread hops a call.
        configuration.trust_env = False
        configuration.disable_strict_ssl_verification = not strict_certificates
        await load_credentials(configuration, kubeconfig, context)
        try:
            return cls(configuration, compress)
        except ssl.SSLError as error:
            raise KubeconfigError(
                f"the kubeconfig's CA, client certificate or key is not valid PEM: {error}"
            ) from error

    def separate_pool(self) -> "Kube":
        """The same credentials, for calls that must never queue behind others."""
        return Kube(self._configuration, self._compress)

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
        try:
            return decode_json(await self.call("GET", path, query=query), type_)
        except msgspec.DecodeError as error:
            raise KubeError(f"{path} cannot be read: {error}") from error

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
        headers = {"Content-Type": content_type, **await self._credentials()}
        if query and "watch" in query:
            # TLS buffers never shrink, and in time a busy watch would swell every pooled one.
            headers["Connection"] = "close"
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
            raise self._unreachable(error, timeout) from error

    async def websocket(
        self, path: str, query: Query, protocol: str, timeout: float
    ) -> aiohttp.ClientWebSocketResponse:
        """`timeout` is for opening it, and for closing it."""
        configuration, headers = self._configuration, await self._credentials()
        try:
            async with asyncio.timeout(timeout):
                return await self._session.ws_connect(
                    f"{configuration.host}{path}",
                    params=query,
                    protocols=[protocol],
                    headers=headers,
                    timeout=aiohttp.ClientWSTimeout(ws_close=timeout),
                    proxy=configuration.proxy,
                    server_hostname=configuration.tls_server_name,
                )
        except aiohttp.WSServerHandshakeError as error:
            raise KubeRefusal(error.status, f"the API server answers {error.status}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error, timeout) from error

    async def _credentials(self) -> dict[str, str]:
        headers = {
            "User-Agent": "gpuweave",
            "Accept-Encoding": "gzip" if self._compress else "identity",
        }
        # This call is what re-reads a rotated token, or asks an exec plugin for a new one.
        try:
            token = await self._configuration.get_api_key_with_prefix("BearerToken")
        except KubeconfigError as error:
            raise KubeError(str(error)) from error  # So that watches try again.
        if token:
            # A tokenFile often ends with a newline.
            headers["Authorization"] = token.rstrip()
        return headers

    def _unreachable(self, error: Exception, timeout: float) -> KubeUnreachable:
        cause = str(error) or f"no answer in {timeout:g} s"
        return KubeUnreachable(
            f"cannot reach the API server at {self._configuration.host}: {cause}"
        )


async def _refusal(response: aiohttp.ClientResponse) -> KubeRefusal:
    text = await response.text(errors="replace")
    try:
        message = decode_json(text, _Status).message
    except msgspec.DecodeError:
        message = f"{response.status} for {response.url.path}: {text.strip()[:200]}"
    kind = {404: NotFound, 409: Conflict}.get(response.status, KubeRefusal)
    return kind(response.status, message, retry_seconds(response.headers.get("Retry-After", "")))


def retry_seconds(header: str) -> float:
    return float(header) if header.isdecimal() and len(header) <= 5 else 0
