"""Installs the chart, less its workloads: the sandbox runs those as processes."""

from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Any

import msgspec
import yaml

from gpuweave.sandbox.credentials import LIFETIME_SECONDS
from gpuweave.sandbox.ports import HOST
from gpuweave.sandbox.programs import Programs, run_program
from gpuweave.sandbox.waiting import wait_until
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.names import AGENT_ACCOUNT, AGENT_NAMESPACE, SYSTEM_NAMESPACE
from gpuweave.shared.kube.client import APPLY_PATCH, Kube

Object = dict[str, Any]
Integrators = Mapping[str, Collection[str]]
"""Each one's namespaces."""

# In the order of applying.
_PLURALS = {
    "CustomResourceDefinition": "customresourcedefinitions",
    "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
    "Namespace": "namespaces",
    "RuntimeClass": "runtimeclasses",
    "ServiceAccount": "serviceaccounts",
    "ClusterRole": "clusterroles",
    "ClusterRoleBinding": "clusterrolebindings",
    "Role": "roles",
    "RoleBinding": "rolebindings",
    "ConfigMap": "configmaps",
    "Secret": "secrets",
    "MutatingWebhookConfiguration": "mutatingwebhookconfigurations",
    "ValidatingWebhookConfiguration": "validatingwebhookconfigurations",
}


async def render_chart(
    programs: Programs, webhook_port: int, integrators: Integrators
) -> list[Object]:
    entries = {name: {"namespaces": list(held)} for name, held in integrators.items()}
    text = await run_program(
        programs.bin / "helm",
        "template",
        "gpuweave",
        str(files("gpuweave") / "chart"),
        f"--namespace={SYSTEM_NAMESPACE}",
        f"--set=webhook.url=https://{HOST}:{webhook_port}",
        "--set=image.repository=sandbox.invalid/gpuweave",
        f"--set-json=nats.integrators={msgspec.json.encode(entries).decode()}",
    )
    return [item for item in yaml.load_all(text, yaml.CSafeLoader) if item]


async def install(kube: Kube, chart: list[Object]) -> None:
    """Returns once the chart's resources are served."""
    prerequisites: list[Object] = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}},
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "nvidia"},
            "handler": "nvidia",
        },
        yaml.safe_load((files("gpuweave.sandbox") / "node_claim_crd.yaml").read_text()),
    ]
    objects = [*prerequisites, *chart]
    for kind, plural in _PLURALS.items():
        for item in objects:
            if item["kind"] == kind:
                await apply(kube, Kind(item["apiVersion"], plural), item)
    for item in objects:
        if item["kind"] == "CustomResourceDefinition":
            await _wait_until_served(kube, item["spec"])


async def service_account_token(kube: Kube, account: str, node: str = "") -> str:
    """With `node`, the token names that Node, as a pod's does, and ends with it."""
    namespace = AGENT_NAMESPACE if account == AGENT_ACCOUNT else SYSTEM_NAMESPACE
    path = Kind("v1", "serviceaccounts").path(namespace, account, "token")
    bound = {"apiVersion": "v1", "kind": "Node", "name": node} if node else None
    spec = {"expirationSeconds": LIFETIME_SECONDS, "boundObjectRef": bound}
    reply = await kube.create(path, {"spec": spec})
    return str(msgspec.json.decode(reply)["status"]["token"])


async def apply(kube: Kube, kind: Kind, item: Object) -> None:
    metadata = item["metadata"]
    await kube.call(
        "PATCH",
        kind.path(metadata.get("namespace", ""), metadata["name"]),
        item,
        query={"fieldManager": "gpuweave-sandbox", "force": "true"},
        content_type=APPLY_PATCH,
    )


async def _wait_until_served(kube: Kube, definition: Object) -> None:
    version = f"{definition['group']}/{definition['versions'][0]['name']}"
    kind = Kind(version, definition["names"]["plural"])

    async def listed() -> None:
        await kube.call("GET", kind.path())

    await wait_until(f"the API server does not serve {kind.plural}", listed)
