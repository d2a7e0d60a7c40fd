"""Which pool a node is in, and the terms on which pods are placed there."""

from collections.abc import Mapping
from typing import NamedTuple

from gpuweave.shared.api import names
from gpuweave.shared.api.pool import (
    DEFAULT,
    GpuPool,
    GpuPoolSpec,
    Oversubscription,
    SchedulingConfigTemplate,
    TemplateSpec,
)
from gpuweave.shared.api.selectors import selects


class PoolTerms(NamedTuple):
    name: str = DEFAULT
    policy: str = TemplateSpec().policy
    oversubscription: Oversubscription = Oversubscription()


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
        usual = policies.get(DEFAULT, TemplateSpec().policy)
        specs = {DEFAULT: GpuPoolSpec()} | {name: pool.spec for name, pool in pools.items()}
        self.terms = {
            name: PoolTerms(
                name, policies.get(spec.scheduling_config_template, usual), spec.oversubscription
            )
            for name, spec in specs.items()
        }

    def selecting(self, labels: Mapping[str, str]) -> list[str]:
        """Every pool that claims such a node. The first has it."""
        pinned = [labels[names.POOL]] if labels.get(names.POOL) in self.terms else []
        selected = (name for name, selector in self._selectors if selects(selector, labels))
        return list(dict.fromkeys((*pinned, *selected))) or [DEFAULT]

    def terms_for(self, labels: Mapping[str, str]) -> PoolTerms:
        return self.terms[self.selecting(labels)[0]]
