"""The fields of a DaemonSet that say what it will put on a new node."""

from msgspec.structs import replace

from gpuweave.shared.api.meta import Kind, KubeObject, ObjectMeta, OwnerReference, Record
from gpuweave.shared.api.pod import Container, Pod, PodSpec, Resources

DAEMON_SETS = Kind("apps/v1", "daemonsets")


class PodTemplate(Record, frozen=True):
    spec: PodSpec
    metadata: ObjectMeta = ObjectMeta()


class DaemonSetSpec(Record, frozen=True):
    template: PodTemplate


class DaemonSet(KubeObject, frozen=True):
    spec: DaemonSetSpec

    def pod(self) -> Pod:
        """With the defaults that the API server gives to pods, but not to templates."""
        own, spec = self.metadata, self.spec.template.spec

        def defaulted(container: Container) -> Container:
            requests, limits = container.resources.requests, container.resources.limits
            ports = container.ports
            if spec.host_network:
                ports = tuple(replace(port, host_port=port.container_port) for port in ports)
            return replace(container, resources=Resources(limits | requests, limits), ports=ports)

        return Pod(
            metadata=replace(
                own,
                labels=self.spec.template.metadata.labels,
                owner_references=(OwnerReference("DaemonSet", own.name, own.uid, True),),
            ),
            spec=replace(
                spec,
                containers=tuple(map(defaulted, spec.containers)),
                init_containers=tuple(map(defaulted, spec.init_containers)),
            ),
        )
