"""The parts of kubernetes_asyncio that we use.

Importing any of it the usual way loads 900 generated modules, which we never call. They would
take a third of a service's start-up time and memory.
"""

# ruff: noqa: E402

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = [
    "ApiClient",
    "ConfigException",
    "Configuration",
    "KubeConfigLoader",
    "KubeConfigMerger",
    "load_incluster_config",
]


def _deferred(name: str) -> ModuleType:
    """Imports a package, but runs its `__init__` only when a name that it lacks is asked for."""
    if name in sys.modules:
        return sys.modules[name]
    spec = find_spec(name)
    assert spec and spec.loader
    package, loader = module_from_spec(spec), spec.loader

    def finish(attribute: str) -> Any:
        del package.__getattr__
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = finish
    sys.modules[name] = package
    if parent := name.rpartition(".")[0]:
        setattr(sys.modules[parent], name.rpartition(".")[2], package)
    return package


if not TYPE_CHECKING:
    _deferred("kubernetes_asyncio")
    _client = _deferred("kubernetes_asyncio.client")
    _deferred("kubernetes_asyncio.client.models")
    # What the library's own modules ask the package for.
    import_module("kubernetes_asyncio.client.rest")
    _client.Configuration = import_module("kubernetes_asyncio.client.configuration").Configuration
    _client.ApiClient = import_module("kubernetes_asyncio.client.api_client").ApiClient

from kubernetes_asyncio.client import ApiClient, Configuration
from kubernetes_asyncio.config.config_exception import ConfigException
from kubernetes_asyncio.config.incluster_config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
