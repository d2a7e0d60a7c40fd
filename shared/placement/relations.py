"""A pod's rules about other pods, in a hashable normal form."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpuweave.shared.api.affinity import Affinity, PodAffinity, PodAffinityTerm, SpreadConstraint
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.selectors import LabelSelector, Requirement, Selector, selects, spelled

_NO_AFFINITY = Affinity()
_NO_TERMS = PodAffinity()
# No label has an empty key.
_NOTHING: Selector = (Requirement("", "Exists"),)


class Term(Struct, frozen=True, gc=False):
    """Some pods, and the node label whose values are the domains that they are counted in."""

    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None
    """Adds to `namespaces`."""

    def covers(self, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        return namespace in self.namespaces or (
            self.namespace_selector is not None
            and selects(self.namespace_selector, namespace_labels)
        )

    def widened(self) -> "Term":
        """A required term as kube-scheduler 1.34 reads it while it places the term's own pod.

        A namespace selector that only excludes (NotIn, DoesNotExist) then covers every namespace.
        """
        if self.namespace_selector and selects(self.namespace_selector, {}):
            return replace(self, namespace_selector=())
        return self

    @property
    def pods(self) -> str:
        """For messages: follows the word "pod"."""
        if self.selector == _NOTHING:
            return "(the rule has no labelSelector, so none matches)"
        return f"with {spelled(self.selector)}" if self.selector else "with any labels"


class Spread(Struct, frozen=True, gc=False):
    term: Term
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool


class Relations(Struct, frozen=True, gc=False, cache_hash=True):
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    preferred: tuple[tuple[Term, int], ...] = ()
    """With its weight, which is negative for anti-affinity."""
    spread: tuple[Spread, ...] = ()
    preferred_spread: tuple[Spread, ...] = ()


def relations_of(pod: Pod) -> Relations | None:
    """None for a pod that has no such rule."""
    affinity = pod.spec.affinity or _NO_AFFINITY
    constraints = pod.spec.topology_spread_constraints
    if not (affinity.pod_affinity or affinity.pod_anti_affinity or constraints):
        return None
    near, apart = affinity.pod_affinity or _NO_TERMS, affinity.pod_anti_affinity or _NO_TERMS
    namespace = pod.metadata.namespace
    return Relations(
        affinity=tuple(_term(term, namespace) for term in near.required),
        anti_affinity=tuple(_term(term, namespace) for term in apart.required),
        preferred=tuple(
            (_term(weighted.pod_affinity_term, namespace), sign * weighted.weight)
            for terms, sign in ((near, 1), (apart, -1))
            for weighted in terms.preferred
        ),
        spread=_spreads(constraints, "DoNotSchedule", pod.metadata),
        preferred_spread=_spreads(constraints, "ScheduleAnyway", pod.metadata),
    )


def _term(term: PodAffinityTerm, own_namespace: str) -> Term:
    """The API server has merged the term's matchLabelKeys and mismatchLabelKeys already."""
    selector = _selector(term.label_selector)
    if term.namespace_selector is None:
        return Term(term.topology_key, selector, term.namespaces or (own_namespace,))
    return Term(
        term.topology_key, selector, term.namespaces, term.namespace_selector.requirements()
    )


def _spreads(
    constraints: Iterable[SpreadConstraint], action: str, metadata: ObjectMeta
) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            Term(c.topology_key, _spread_selector(c, metadata.labels), (metadata.namespace,)),
            c.max_skew,
            c.min_domains,
            c.node_affinity_policy == "Honor",
            c.node_taints_policy == "Honor",
        )
        for c in constraints
        if c.when_unsatisfiable == action
    )


def _spread_selector(constraint: SpreadConstraint, labels: Mapping[str, str]) -> Selector:
    """API servers before 1.34 leave the merging of matchLabelKeys to the scheduler."""
    keys = (key for key in constraint.match_label_keys if key in labels)
    same = (Requirement(key, "In", (labels[key],)) for key in keys)
    return tuple(dict.fromkeys((*_selector(constraint.label_selector), *same)))


def _selector(selector: LabelSelector | None) -> Selector:
    return _NOTHING if selector is None else selector.requirements()
