"""The functions of pynvml that the agent calls, on simulated cards, with pynvml's own types."""

# ruff: noqa: N802

import ctypes
from types import SimpleNamespace
from typing import Any

import pynvml

from gpuweave.sandbox.hardware import Cards, SimulatedCard

Handle = Any

_RESERVED_BYTES = 512 << 20


class SimulatedNvml:
    def __init__(self, cards: Cards = ()) -> None:
        self.cards = cards
        self.users = 0
        """Calls of nvmlInit that no nvmlShutdown has answered."""
        self._uuids: list[str] = []
        """A handle's address is one more than its card's place here."""
        self._xids_raised: dict[str, int] = {}

    def cgroup_of(self, pid: int) -> str:
        processes = (process for card in self.cards for process in card.processes)
        uid = next((process.pod_uid for process in processes if process.pid == pid), "")
        group = f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice" if uid else "user.slice"
        return f"0::/{group}\n"

    def nvmlInit(self) -> None:
        self.users += 1

    def nvmlShutdown(self) -> None:
        self.users -= 1

    def nvmlDeviceGetCount(self) -> int:
        if not self.users:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_UNINITIALIZED)
        return len(self.cards)

    def nvmlDeviceGetHandleByIndex(self, index: int) -> Handle:
        for card in self.cards[index : index + 1]:
            return self._handle(card)
        raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)

    def nvmlDeviceGetUUID(self, handle: Handle) -> str:
        return self._card(handle).uuid

    def nvmlDeviceGetName(self, handle: Handle) -> str:
        return self._card(handle).model

    def nvmlDeviceGetMigMode(self, handle: Handle) -> list[int]:
        if not self._card(handle).mig:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return [pynvml.NVML_DEVICE_MIG_ENABLE] * 2

    def nvmlDeviceGetMemoryInfo(self, handle: Handle, version: int) -> Any:
        total = (self._card(handle).vram_mib << 20) + _RESERVED_BYTES
        return pynvml.c_nvmlMemory_v2_t(version=version, total=total, reserved=_RESERVED_BYTES)

    def nvmlDeviceGetMemoryAffinity(self, handle: Handle, words: int, scope: int) -> Any:
        numa = self._card(handle).numa
        if numa is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        nodes = (ctypes.c_ulonglong * words)()
        nodes[numa // 64] = 1 << numa % 64
        return nodes

    def nvmlDeviceGetP2PStatus(self, one: Handle, other: Handle, capability: int) -> Any:
        link = self._card(one).link
        if link is not None and link == self._card(other).link:
            return pynvml.NVML_P2P_STATUS_OK
        return pynvml.NVML_P2P_STATUS_NOT_SUPPORTED

    def nvmlDeviceGetComputeRunningProcesses(self, handle: Handle) -> list[Any]:
        return [
            SimpleNamespace(pid=process.pid, usedGpuMemory=process.vram_mib << 20)
            for process in self._card(handle).processes
        ]

    def nvmlDeviceGetGraphicsRunningProcesses(self, handle: Handle) -> list[Any]:
        return []

    def nvmlDeviceGetMPSComputeRunningProcesses(self, handle: Handle) -> list[Any]:
        return []

    def nvmlDeviceGetProcessUtilization(self, handle: Handle, since: int) -> list[Any]:
        sample = pynvml.c_nvmlProcessUtilizationSample_t
        busy = [process for process in self._card(handle).processes if process.busy_percent]
        if not busy:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return [sample(pid=one.pid, timeStamp=since + 1, smUtil=one.busy_percent) for one in busy]

    def nvmlEventSetCreate(self) -> object:
        return object()

    def nvmlEventSetFree(self, events: object) -> None:
        self._xids_raised.clear()

    def nvmlDeviceRegisterEvents(self, handle: Handle, types: int, events: object) -> None:
        card = self._card(handle)
        self._xids_raised[card.uuid] = len(card.xids)

    def nvmlEventSetWait_v2(self, events: object, milliseconds: int) -> Any:
        for card in self.cards:
            if (raised := self._xids_raised.get(card.uuid)) is not None:
                self._xids_raised[card.uuid] = min(raised + 1, len(card.xids))
                if raised < len(card.xids):
                    return pynvml.c_nvmlEventData_t(
                        device=self._handle(card),
                        eventType=pynvml.nvmlEventTypeXidCriticalError,
                        eventData=card.xids[raised],
                    )
        raise pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT)

    def _handle(self, card: SimulatedCard) -> Handle:
        if card.uuid not in self._uuids:
            self._uuids.append(card.uuid)
        return ctypes.cast(self._uuids.index(card.uuid) + 1, pynvml.c_nvmlDevice_t)

    def _card(self, handle: Handle) -> SimulatedCard:
        uuid = self._uuids[(ctypes.cast(handle, ctypes.c_void_p).value or 0) - 1]
        for card in self.cards:
            if card.uuid == uuid and not card.lost:
                return card
        raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
