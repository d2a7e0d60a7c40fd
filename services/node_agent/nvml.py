"""Reads the cards through NVML. Every call blocks, and a sick driver can block it for good."""

import ctypes
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any, TypeVar

import pynvml
from msgspec.structs import replace

from gpuweave.services.node_agent.reading import Process, Reading
from gpuweave.shared.api.gpu_node import CardSpec
from gpuweave.shared.errors import GpuweaveError

log = logging.getLogger(__name__)

T = TypeVar("T")
Handle = Any

_XIDS_AT_ONCE = 256
_NUMA_WORDS = 4
# The systemd cgroup driver writes the UID with underscores.
_POD_CGROUP = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")


class NvmlFailure(GpuweaveError):
    """No card can be read."""


def host_cgroup(pid: int) -> str:
    """NVML gives the host's process ids, so this needs the host's PID namespace."""
    try:
        return Path(f"/proc/{pid}/cgroup").read_text(errors="replace")
    except OSError:
        return ""


def pod_uid(cgroup: str) -> str:
    found = _POD_CGROUP.search(cgroup)
    return found[1].replace("_", "-") if found else ""


class Nvml:
    def __init__(self, library: Any = pynvml, cgroup_of: Callable[[int], str] = host_cgroup):
        """`library` has the functions of the module pynvml."""
        self._library = library
        self._cgroup_of = cgroup_of
        self._is_open = False
        self._events: Any = None
        self._watched: dict[int | None, str] = {}
        """UUIDs by handle: a card that has fallen off the bus cannot be asked for its own."""
        self._sampled_until: dict[str, int] = {}

    def read(self) -> Reading:
        """Opens NVML if need be. Raises NvmlFailure."""
        try:
            if not self._is_open:
                self._library.nvmlInit()
                self._is_open = True
            if self._events is None:
                self._events = self._library.nvmlEventSetCreate()
            return self._read_cards()
        except pynvml.NVMLError as error:
            raise NvmlFailure(f"NVML fails: {error}") from error

    def xids(self) -> list[tuple[str, int]]:
        """The card and number of each Xid since the last call."""
        found = []
        # A timeout is how NVML says that there are no more. `read` reports any other failure.
        with suppress(pynvml.NVMLError):
            for _ in range(_XIDS_AT_ONCE if self._watched else 0):
                event = self._library.nvmlEventSetWait_v2(self._events, 1)
                if uuid := self._watched.get(_address(event.device)):
                    found.append((uuid, event.eventData))
        return found

    def close(self) -> None:
        """Closes the device files, which keep the kernel module from being unloaded."""
        if self._events is not None:
            with suppress(pynvml.NVMLError):
                self._library.nvmlEventSetFree(self._events)
        if self._is_open:
            with suppress(pynvml.NVMLError):
                self._library.nvmlShutdown()
        self._is_open, self._events, self._watched = False, None, {}

    def _read_cards(self) -> Reading:
        library = self._library
        count = library.nvmlDeviceGetCount()
        cards: list[CardSpec] = []
        processes: list[Process] = []
        handles, left_out, failures = {}, [], []
        for index in range(count):
            try:
                handle = library.nvmlDeviceGetHandleByIndex(index)
                uuid = library.nvmlDeviceGetUUID(handle)
                mig_mode, _ = _optional(library.nvmlDeviceGetMigMode, handle) or (None, None)
                if mig_mode == pynvml.NVML_DEVICE_MIG_ENABLE:
                    left_out.append(f"card {index} ({uuid}) is in MIG mode")
                    continue
                self._watch(handle, uuid)
                card = self._card(handle, uuid, index)
                processes += self._readable_processes(handle, uuid)
            except pynvml.NVMLError as error:
                failures.append(error)
                left_out.append(f"card {index} cannot be read: {error}")
            else:
                cards.append(card)
                handles[index] = handle
        if failures and len(failures) == count:
            # More likely the agent's own access than every card at once.
            raise failures[0]
        links = self._islands(handles)
        linked = tuple(replace(card, link=links.get(card.index)) for card in cards)
        return Reading(linked, tuple(left_out), tuple(processes))

    def _watch(self, handle: Handle, uuid: str) -> None:
        if self._watched.get(_address(handle)) != uuid:
            register = self._library.nvmlDeviceRegisterEvents
            _optional(register, handle, pynvml.nvmlEventTypeXidCriticalError, self._events)
            self._watched[_address(handle)] = uuid

    def _card(self, handle: Handle, uuid: str, index: int) -> CardSpec:
        library = self._library
        memory = library.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
        # Not nvmlDeviceGetNumaNodeId, which is for cards whose own memory is a NUMA node.
        affinity, scope = library.nvmlDeviceGetMemoryAffinity, pynvml.NVML_AFFINITY_SCOPE_NODE
        words = _optional(affinity, handle, _NUMA_WORDS, scope) or ()
        nodes = sum(word << 64 * position for position, word in enumerate(words))
        return CardSpec(
            uuid=uuid,
            index=index,
            model=library.nvmlDeviceGetName(handle),
            vram_mib=(memory.total - memory.reserved) >> 20,
            numa=nodes.bit_length() - 1 if nodes.bit_count() == 1 else None,
        )

    def _islands(self, handles: Mapping[int, Handle]) -> dict[int, int]:
        """For each card with an NVLink peer, the lowest index in its island."""
        islands = {index: {index} for index in handles}
        # Asked by pair: behind an NVSwitch, no link ends at another card.
        for one, other in combinations(handles, 2):
            if other not in islands[one] and self._are_linked(handles[one], handles[other]):
                joined = islands[one] | islands[other]
                islands |= dict.fromkeys(joined, joined)
        return {index: min(island) for index, island in islands.items() if len(island) > 1}

    def _are_linked(self, one: Handle, other: Handle) -> bool:
        ask, nvlink = self._library.nvmlDeviceGetP2PStatus, pynvml.NVML_P2P_CAPS_INDEX_NVLINK
        return bool(_optional(ask, one, other, nvlink) == pynvml.NVML_P2P_STATUS_OK)

    def _readable_processes(self, handle: Handle, uuid: str) -> list[Process]:
        """A list can fail on a healthy card, as when a process starts while it is read."""
        try:
            return list(self._processes(handle, uuid))
        except pynvml.NVMLError_GpuIsLost:
            raise
        except pynvml.NVMLError as error:
            log.warning("cannot list the processes on %s: %s", uuid, error)
            return []

    def _processes(self, handle: Handle, uuid: str) -> Iterator[Process]:
        library = self._library
        # A process can be in several lists, each time with all of its memory.
        memory = {
            entry.pid: entry.usedGpuMemory or 0
            for running in (
                library.nvmlDeviceGetGraphicsRunningProcesses,
                library.nvmlDeviceGetComputeRunningProcesses,
                library.nvmlDeviceGetMPSComputeRunningProcesses,
            )
            for entry in _optional(running, handle) or ()
        }
        busy = self._busy_percent(handle, uuid) if memory else {}
        for pid, used in memory.items():
            yield Process(pid, uuid, pod_uid(self._cgroup_of(pid)), used >> 20, busy.get(pid, 0))

    def _busy_percent(self, handle: Handle, uuid: str) -> dict[int, int]:
        """Each process's latest sample since the last reading. An idle card has none."""
        try:
            since = self._sampled_until.get(uuid, 0)
            samples = self._library.nvmlDeviceGetProcessUtilization(handle, since)
        except pynvml.NVMLError:
            return {}
        samples = sorted(samples, key=lambda sample: sample.timeStamp)
        if samples:
            self._sampled_until[uuid] = samples[-1].timeStamp
        return {sample.pid: sample.smUtil for sample in samples}


def _optional(call: Callable[..., T], *arguments: object) -> T | None:
    """None where the card or its driver lacks the feature."""
    try:
        return call(*arguments)
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound):
        return None


def _address(handle: Handle) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value
