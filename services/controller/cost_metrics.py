"""The accounts, as metrics."""

import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gpuweave.services.controller.accounts import Accounts
from gpuweave.shared.api.cost import Dimension


class CostMetrics(Collector):
    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts

    def collect(self) -> Iterator[Metric]:
        for by in get_args(Dimension):
            name, labels = f"gpuweave_{by}", ["namespace", by] if by == "workload" else [by]
            rate = GaugeMetricFamily(f"{name}_cost_per_hour", "Cost of what is held.", None, labels)
            gpus = GaugeMetricFamily(f"{name}_gpus", "Cards held.", None, labels)
            cost = CounterMetricFamily(f"{name}_cost", "Spent so far.", None, labels)
            hours = CounterMetricFamily(f"{name}_gpu_hours", "Card-hours so far.", None, labels)
            for balance in self._accounts.all_by(by, time.time()):
                values = [balance.payer.namespace, balance.payer.name][-len(labels) :]
                cost.add_metric(values, balance.spent.cost)
                hours.add_metric(values, balance.spent.gpus)
                if any(balance.rate):
                    rate.add_metric(values, balance.rate.cost)
                    gpus.add_metric(values, balance.rate.gpus)
            yield from (rate, gpus, cost, hours)
