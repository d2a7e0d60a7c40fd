"""What the controller reports of a pool."""

from typing import Annotated

from msgspec import Meta, field

from gpuweave.shared.api.meta import Condition, Record


class Amount(Record, frozen=True, omit_defaults=False):
    vram_mib: int = field(default=0, name="vramMiB")
    tflops: Annotated[float, Meta(description="Cards of unknown compute add nothing.")] = 0


class Totals(Record, frozen=True, omit_defaults=False):
    nodes: Annotated[int, Meta(description="Nodes that have cards.")] = 0
    cards: int = 0
    capacity: Amount = Amount()
    virtual_capacity: Annotated[Amount, Meta(description="With oversubscription.")] = Amount()
    granted: Amount = Amount()


class GpuPoolStatus(Totals, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
