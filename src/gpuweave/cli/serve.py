"""`gpuweave serve`."""

import os
from importlib import import_module
from typing import Literal

from gpuweave.shared.runner import run_service


def serve(
    service: Literal[
        "webhook",
        "gpu-allocator",
        "pod-counter",
        "port-allocator",
        "dpu-selector",
        "quota",
        "controller",
        "node-expander",
        "node-agent",
    ],
    /,
) -> int:
    """Run one service, with settings from GPUWEAVE_* variables.

    Parameters
    ----------
    service
        The service to run.
    """
    module = import_module(f"gpuweave.services.{service.replace('-', '_')}.service")
    return run_service(module.SERVICE, os.environ)
