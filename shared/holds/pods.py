"""The tagged pods: watched into a book, and asked for directly where a cache will not do."""

from collections import deque
from collections.abc import Callable, Collection

from gpuweave.shared.api import names
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.api.meta import KubeObject, Record
from gpuweave.shared.api.pod import ENDED_PHASES, PODS
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.holds.book import Book, Hold, HoldKey
from gpuweave.shared.holds.fresh import Fresh
from gpuweave.shared.kube.client import Kube, KubeError
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.listing import list_all

# Only a pod that names our scheduler is sure to have passed the webhook.
_OURS = {"fieldSelector": f"spec.schedulerName={names.SCHEDULER}"}
_GONE_TAGS_KEPT = 1000


class _Status(Record, frozen=True):
    phase: str = ""


class TaggedPod(KubeObject, frozen=True):
    status: _Status = _Status()

    @property
    def finished(self) -> bool:
        return self.status.phase in ENDED_PHASES

    @property
    def tag(self) -> HoldKey:
        return HoldKey(self.metadata.namespace, self.metadata.labels[names.TAG_LABEL])


HoldOf = Callable[[TaggedPod], Hold | None]


class TaggedPods:
    def __init__(self, watches: Kube, kube: Kube, book: Book, hold_of: HoldOf) -> None:
        query = {**_OURS, "labelSelector": names.TAG_LABEL}
        self.informer = Informer(watches, PODS.path(), TaggedPod, self._changed, query)
        self._kube = kube
        self._book = book
        self._hold_of = hold_of
        self._holding = Fresh(self._list_holding)
        self._gone: deque[HoldKey] = deque(maxlen=_GONE_TAGS_KEPT)

    def seen_tags(self) -> set[HoldKey]:
        """Also of pods that went lately: one can come and go while nobody leads."""
        return {*self._gone, *(pod.tag for pod in self.informer.objects.values())}

    async def stored_tags(self, tags: Collection[str], namespace: str = "") -> set[HoldKey]:
        """Those of `tags` that a pod carries, by the API server's word."""
        selector = f"{names.TAG_LABEL} in ({','.join(tags)})"
        return {pod.tag for pod in await self._list(namespace, selector)}

    async def watch_is_behind(self, group: str, namespace: str) -> bool:
        """Whether the book still counts a pod that, by the API server's word, holds no more."""
        holders = self._book.holders(group)
        counted = {h.id for h in holders if h.kind == "pod" and h.namespace == namespace}
        return bool(counted and counted - await self._holding.get(namespace))

    async def _list_holding(self, namespace: str) -> set[str]:
        pods = await self._list(namespace, names.TAG_LABEL)
        return {pod.metadata.uid for pod in pods if self._hold_of(pod)}

    async def _list(self, namespace: str, selector: str) -> list[TaggedPod]:
        query = {**_OURS, "labelSelector": selector}
        try:
            return (await list_all(self._kube, PODS.path(namespace), TaggedPod, query)).items
        except KubeError as error:
            raise BusError(ErrorCode.UNAVAILABLE, f"cannot list pods: {error}") from error

    def _changed(self, old: TaggedPod | None, new: TaggedPod | None) -> None:
        pod = new or old
        assert pod is not None
        if new is None:
            self._gone.append(pod.tag)
        self._book.see_pod(pod.metadata.uid, pod.tag, self._hold_of(new) if new else None)
