"""Which cluster to call and as whom, chosen by kubectl's rules."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.library import (
    ConfigException,
    Configuration,
    KubeConfigLoader,
    KubeConfigMerger,
    load_incluster_config,
)

_HOME_CONFIG = "~/.kube/config"
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_RENEW_EARLY_SECONDS = 10
_ADVICE = "Set KUBECONFIG; for a sandbox, source the `env` file in its folder"


class KubeconfigError(GpuweaveError):
    pass


class _Files(KubeConfigMerger):
    """The library lets the last file choose the context, and fails on an empty file."""

    def __init__(self, paths: str) -> None:
        self.current_context = ""
        super().__init__(paths)

    def load_config(self, path: str) -> None:
        with Path(path).open() as file:
            content = yaml.safe_load(file)
        self.config_files[path] = content
        if content is None:
            return
        if not isinstance(content, dict):
            raise KubeconfigError(f"{path} is not a kubeconfig. {_ADVICE}")
        self.current_context = self.current_context or content.get("current-context") or ""
        super().load_config(path)

    def entries(self, section: str) -> dict[str, Any]:
        return {e["name"]: e for e in self.config.value[section]} if self.config else {}


async def load_credentials(
    configuration: Configuration, kubeconfig: Path | None, context: str | None
) -> None:
    paths = _paths(kubeconfig, context)
    if paths is None:
        with _explained("the pod's service account"):
            load_incluster_config(configuration)
        return
    with _explained(f"the kubeconfig {paths}"):
        loader = _loader(paths, context)
        await loader.load_and_set(configuration)
    renewing = asyncio.Lock()

    async def renew(_: Configuration) -> None:
        async with renewing:
            if loader.exec_plugin_expiry.timestamp() - time.time() < _RENEW_EARLY_SECONDS:
                with _explained(f"the kubeconfig {paths}"):
                    await loader.load_and_set(configuration)

    if hasattr(loader, "exec_plugin_expiry"):
        configuration.refresh_api_key_hook = renew


def default_namespace(context: str | None = None) -> str:
    """The namespace that kubectl would use. Only a named context needs a kubeconfig."""
    paths = _paths(None, context)
    try:
        with _explained(f"the kubeconfig {paths}"):
            if paths is None:
                return _POD_NAMESPACE.read_text().strip()
            chosen: Any = _loader(paths, context).current_context
            return str(chosen["context"].get("namespace") or "default")
    except KubeconfigError:
        if context:
            raise
        return "default"


def _paths(kubeconfig: Path | None, context: str | None) -> str | None:
    """None stands for the pod's own account, which is the last resort."""
    if named := str(kubeconfig or os.environ.get("KUBECONFIG", "")):
        return named
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    # Not Path.expanduser, which raises for a user with no home.
    if in_pod and not context and not os.path.exists(os.path.expanduser(_HOME_CONFIG)):  # noqa: PTH110, PTH111
        return None
    return _HOME_CONFIG


def _loader(paths: str, context: str | None) -> KubeConfigLoader:
    if not any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path):
        wanted = f", so there is no context {context!r}" if context else ""
        raise KubeconfigError(f"the kubeconfig {paths} does not exist{wanted}. {_ADVICE}")
    files = _Files(paths)
    contexts, name = files.entries("contexts"), context or files.current_context
    if name not in contexts:
        problem = f"no context {name!r}" if name else "no current context"
        advice = f"Give --context one of: {', '.join(contexts)}" if contexts else _ADVICE
        raise KubeconfigError(f"the kubeconfig {paths} has {problem}. {advice}")
    for user in files.entries("users").values():
        # The library's name for an entry quotes all of it, and its errors quote that name.
        user.name = f"the user {user['name']}"
        plugin = (user.value.get("user") or {}).get("exec") or {}
        if os.sep in plugin.get("command", ""):
            plugin["command"] = str(Path(user.path).absolute().parent / plugin["command"])
    return KubeConfigLoader(
        files.config, name, config_base_path=None, config_persister=lambda _: files.save_changes()
    )


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except (ConfigException, OSError, yaml.YAMLError, KeyError, ValueError) as error:
        # The library names an entry by quoting all of it, with its token or key.
        problem, entry, _ = str(error).partition("/{")
        problem += ", in one of its entries" if entry else ""
        raise KubeconfigError(f"cannot load {source}: {problem}. {_ADVICE}") from None
    except (TypeError, AttributeError, AssertionError, IndexError, RecursionError) as error:
        # The library checks no types, and what Python then says would not help.
        problem = "a value in it is empty or of the wrong type, such as a list for a mapping"
        raise KubeconfigError(f"cannot load {source}: {problem}. {_ADVICE}") from error
