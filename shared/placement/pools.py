"""Which pool a node is in, and which policy places pods there."""

from collections.abc import Mapping

from gpuweave.shared.api.pool import DEFAULT, GpuPool, SchedulingConfigTemplate, TemplateSpec
from gpuweave.shared.api.selectors import selects


class Pools:
    def __init__(
        self, pools: Mapping[str, GpuPool], templates: Mapping[str, SchedulingConfigTemplate]
    ) -> None:
        by_age = sorted(
            pools.values(), key=lambda pool: (pool.metadata.creation_timestamp, pool.metadata.name)
        )
        self._selectors = [
            (pool.metadata.name, pool.spec.node_selector.requirements())
            for pool in by_age
            if pool.spec.node_selector is not None
        ]
        policies = {name: template.spec.policy for name, template in templates.items()}
        self._default = policies.get(DEFAULT, TemplateSpec().policy)
        self._policies = {
            name: policies.get(pool.spec.scheduling_config_template, self._default)
            for name, pool in pools.items()
        }

    def policy_for(self, labels: Mapping[str, str]) -> str:
        pool = next((name for name, rule in self._selectors if selects(rule, labels)), DEFAULT)
        return self._policies.get(pool, self._default)
