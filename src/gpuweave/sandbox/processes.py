"""Every process that a sandbox can run: its command line, settings and ports."""

import os
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import yaml

from gpuweave.sandbox.folder import Folder, Manifest, Process
from gpuweave.sandbox.nats_servers import bus_url, keeper_of, plan_server, take_ports
from gpuweave.sandbox.ports import HOST
from gpuweave.sandbox.programs import Programs
from gpuweave.services.bus_keeper.accounts import OPERATOR
from gpuweave.shared.api.names import ServiceName
from gpuweave.shared.api.subjects import BUS_USERS
from gpuweave.shared.private_files import write_private

SERVICES: tuple[str, ...] = get_args(ServiceName)
SERVERS = ("etcd", "kube-apiserver")
LEFT_OUT_WHEN_BARE = ("kube-controller-manager", "kube-scheduler", "kubelet")

Flags = Mapping[str, Sequence[str]]
"""More arguments, by process."""

_UNTHROTTLED_QPS = 10_000


def replica_names(service: str, replicas: int) -> list[str]:
    if service == "node-agent":
        return [service]
    return [service, *(f"{service}-{number}" for number in range(2, replicas + 1))]


def plan_processes(
    folder: Folder,
    programs: Programs,
    take_port: Callable[[], int],
    *,
    bare: bool,
    replicas: int,
    nats_servers: int,
    flags: Flags,
) -> Manifest:
    plan = _Plan(folder, programs, take_port)
    etcd, webhook_port = plan.etcd(), take_port()
    servers = {name: take_ports(take_port) for name in replica_names("nats", nats_servers)}
    processes = {
        "etcd": etcd,
        "kube-apiserver": plan.api_server(etcd.health_url, bare),
        "kube-controller-manager": plan.controller_manager(),
        "kube-scheduler": plan.scheduler(),
        "kubelet": plan.ours(["gpuweave.sandbox.kubelet"], {"KUBECONFIG": str(folder.kubeconfig)}),
        "karpenter": plan.ours(
            ["gpuweave.sandbox.karpenter"], {"KUBECONFIG": str(folder.kubeconfig)}
        ),
    }
    for name in servers:
        processes[name] = plan_server(folder, programs.nats_server, name, servers)
        processes[keeper_of(name)] = plan.ours(
            ["gpuweave", "serve", "bus-keeper"],
            {
                "KUBECONFIG": str(folder.kubeconfig_of("bus-keeper")),
                "GPUWEAVE_CONFIG_DIR": str(folder.bus_files(name)),
            },
        )
    for service in SERVICES:
        environ = {"KUBECONFIG": str(folder.kubeconfig_of(service))}
        if service in BUS_USERS:
            environ["GPUWEAVE_NATS_URL"] = bus_url(servers)
            if nats_servers > 1:
                environ["GPUWEAVE_STORE_REPLICAS"] = str(nats_servers)
            environ["GPUWEAVE_NATS_CREDENTIALS"] = str(folder.bus_login(service))
        if service == "webhook":
            environ["GPUWEAVE_TLS_PORT"] = str(webhook_port)
        module = ["gpuweave", "serve", service]
        if service == "node-agent":
            module, environ["GPUWEAVE_POLL_SECONDS"] = ["gpuweave.sandbox.agents"], "0.25"
            # As a kubelet would, it gets each agent a token of its own.
            environ["KUBECONFIG"] = str(folder.kubeconfig)
        for name in replica_names(service, replicas):
            processes[name] = plan.ours(module, environ)
    for name, more in flags.items():
        processes[name].command.extend(more)
    path = [str(programs.bin), str(Path(sys.executable).parent), *os.get_exec_path()]
    environ = {
        "KUBECONFIG": str(folder.kubeconfig),
        "NATS_URL": bus_url(servers, f"{OPERATOR}:{secrets.token_hex(24)}@"),
        "NATS_CA": str(folder.bus_authority),
        # With this, a client needs nothing but the URL.
        "SSL_CERT_FILE": str(folder.trust_bundle),
        "PATH": os.pathsep.join(dict.fromkeys(path)),
    }
    return Manifest(processes, environ, webhook_port, tuple(servers))


def _flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


class _Plan(NamedTuple):
    folder: Folder
    programs: Programs
    take_port: Callable[[], int]

    def etcd(self) -> Process:
        clients, peers = (f"http://{HOST}:{self.take_port()}" for _ in range(2))
        flags = _flags(
            data_dir=self.folder.state / "etcd",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
            # A lone member still waits out an election before it serves.
            heartbeat_interval=20,
            election_timeout=100,
            quota_backend_bytes=8 << 30,
            unsafe_no_fsync="true",
            logger="zap",
        )
        return Process([str(self.programs.bin / "etcd"), *flags], clients, "/health")

    def api_server(self, etcd_url: str, bare: bool) -> Process:
        state = self.folder.state
        # Each of these holds objects back until a controller or a real kubelet has acted.
        waiting = ["ServiceAccount", "TaintNodesByCondition"]
        if bare:
            waiting.append("StorageObjectInUseProtection")
        return self._kubernetes(
            "kube-apiserver",
            "/readyz",
            etcd_servers=etcd_url,
            advertise_address=HOST,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.96.0.0/16",
            authorization_mode="RBAC",
            token_auth_file=state / "tokens.csv",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=state / "service-accounts.key",
            service_account_signing_key_file=state / "service-accounts.key",
            allow_privileged="true",
            disable_admission_plugins=",".join(waiting),
            enable_priority_and_fairness="false",
            max_requests_inflight=0,
            max_mutating_requests_inflight=0,
            # Without these, open watches hold up a clean stop for a minute.
            shutdown_send_retry_after="true",
            shutdown_watch_termination_grace_period="1s",
        )

    def controller_manager(self) -> Process:
        return self._kubernetes(
            "kube-controller-manager",
            "/healthz",
            kubeconfig=self.folder.kubeconfig,
            leader_elect="false",
            # Simulated nodes send no heartbeats.
            controllers="*,-node-lifecycle-controller",
            root_ca_file=self.folder.authority,
            service_account_private_key_file=self.folder.state / "service-accounts.key",
            flex_volume_plugin_dir=self.folder.state / "volume-plugins",
            kube_api_qps=_UNTHROTTLED_QPS,
            kube_api_burst=_UNTHROTTLED_QPS,
        )

    def scheduler(self) -> Process:
        path = self.folder.state / "kube-scheduler.yaml"
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {
                "kubeconfig": str(self.folder.kubeconfig_of("kube-scheduler")),
                "qps": _UNTHROTTLED_QPS,
                "burst": _UNTHROTTLED_QPS,
            },
        }
        write_private(path, yaml.safe_dump(config))
        return self._kubernetes("kube-scheduler", "/readyz", config=path)

    def ours(self, module: list[str], environ: dict[str, str]) -> Process:
        port = self.take_port()
        return Process(
            [sys.executable, "-m", *module],
            f"http://{HOST}:{port}",
            environ={**environ, "GPUWEAVE_HOST": HOST, "GPUWEAVE_HEALTH_PORT": str(port)},
            is_ours=True,
        )

    def _kubernetes(self, program: str, ready_path: str, **options: object) -> Process:
        port = self.take_port()
        flags = _flags(
            bind_address=HOST,
            secure_port=port,
            tls_cert_file=self.folder.state / "tls.crt",
            tls_private_key_file=self.folder.state / "tls.key",
            **options,
        )
        command = [str(self.programs.bin / program), *flags]
        return Process(command, f"https://{HOST}:{port}", ready_path)
