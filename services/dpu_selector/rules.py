"""How one DPU is picked among those of a host."""

import hashlib
from collections.abc import Sequence

from gpuweave.shared.api.dpu import PREFERRED_DPU, Dpu
from gpuweave.shared.api.dpu_messages import SelectRule

_LONGEST_LABEL = 63
_DIGEST_LENGTH = 8


def kept(rule: SelectRule, dpus: Sequence[Dpu], annotation: str = PREFERRED_DPU) -> list[Dpu]:
    match rule:
        case "only":
            return list(dpus)
        case "ready":
            return [dpu for dpu in dpus if not dpu.trouble]
        case "annotated":
            return [dpu for dpu in dpus if len(dpus) == 1 or annotation in dpu.metadata.annotations]


def node_label(dpus: Sequence[Dpu]) -> str | None:
    """Of the ready DPUs, the preferred one, else the first by name."""
    ready = kept("ready", dpus)
    names = [dpu.metadata.name for dpu in kept("annotated", ready) or ready]
    return label_value(min(names)) if names else None


def label_value(name: str) -> str:
    """A name too long for a label keeps its beginning, and ends in a digest of the whole."""
    if len(name) <= _LONGEST_LABEL:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{name[: _LONGEST_LABEL - _DIGEST_LENGTH - 1]}-{digest}"
