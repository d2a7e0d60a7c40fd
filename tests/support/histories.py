"""Made-up histories, in the form in which etcd's gateway gives real ones."""

import base64
import json

from benchmarks.faults.checker import HeldClaim, check

VRAM = 16384


def text64(text):
    return base64.b64encode(text.encode()).decode()


def event(revision, key, value=None):
    kv = {"key": text64(f"/registry/{key}"), "mod_revision": str(revision)}
    if value is None:
        return {"type": "DELETE", "kv": kv}
    return {"kv": {**kv, "value": text64(json.dumps(value))}}


def line(*events):
    """With no events, the line that starts a watch."""
    return json.dumps({"result": {"events": events} if events else {"created": True}}) + "\n"


def part(uuid="n1-0", vram=VRAM // 2, compute=500):
    return {"uuid": uuid, "vramMiB": vram, "computeMilli": compute}


class History:
    """Starts with a leader and the node n1, which has the cards n1-0 and n1-1."""

    def __init__(self, path):
        self.path = path
        self.lines = [line()]
        self.revision = 1
        self.pods = {}
        self.claims = []
        self.settled = []
        self.seconds = 0
        self.lease("first", 1)
        self.node("n1")
        self.cards("n1")

    def write(self, key, value=None):
        self.revision += 1
        self.lines.append(line(event(self.revision, key, value)))

    def lease(self, holder, term, after=2, handover=None):
        self.seconds += after
        now = f"2030-01-01T00:{self.seconds // 60:02}:{self.seconds % 60:02}.000000Z"
        spec = {"holderIdentity": holder, "leaseTransitions": term, "leaseDurationSeconds": 8}
        notes = {"gpuweave.io/handover": handover} if handover else {}
        self.write(
            "leases/gpuweave-system/gpuweave-gpu-allocator",
            {
                "metadata": {"annotations": notes},
                "spec": {**spec, "acquireTime": now, "renewTime": now},
            },
        )

    def lead_for(self, seconds):
        for _ in range(seconds // 2):
            self.lease("first", 1)

    def node(self, name, labels=None, allocatable=None, **spec):
        status = {"allocatable": allocatable or {}}
        node = {"metadata": {"labels": labels or {}}, "spec": spec, "status": status}
        self.write(f"minions/{name}", node)

    def cards(self, node, **second):
        cards = [{"uuid": f"{node}-{index}", "model": "T4", "vramMiB": VRAM} for index in (0, 1)]
        cards[1].update(second)
        self.write(f"gpuweave.io/gpunodes/{node}", {"spec": {"gpus": cards}})

    def quota(self, name="quota", **total):
        quota = {"spec": {"total": total}} if total else None
        self.write(f"gpuweave.io/gpuresourcequotas/team/{name}", quota)

    def create(self, name, *, listens=0, finalizers=(), **asks):
        annotations = {f"gpuweave.io/{key.replace('_', '-')}": str(asks[key]) for key in asks}
        self.pods[name] = {
            "metadata": {
                "annotations": annotations,
                "finalizers": list(finalizers),
                "ownerReferences": [{"uid": "owner", "controller": True}],
            },
            "spec": {
                "schedulerName": "gpuweave",
                "containers": [{"ports": [{"hostPort": listens}]}],
            },
            "status": {},
        }
        self.edit(name)

    def edit(self, name, grant=None, status=None, **metadata):
        pod = self.pods[name]
        if grant is not None:
            pod["metadata"]["annotations"]["gpuweave.io/allocation"] = json.dumps(grant)
        pod["metadata"].update(metadata)
        pod["status"].update(status or {})
        self.write(f"pods/team/{name}", pod)

    def bind(self, name, *parts, node="n1"):
        self.pods[name]["spec"]["nodeName"] = node
        self.edit(name, grant=parts or None)

    def run(self, name, *parts, node="n1", **asks):
        self.create(name, **asks)
        self.bind(name, *parts, node=node)

    def half(self, name, card="n1-0"):
        self.run(name, part(card), share="0.5")

    def end(self, name, how):
        if how == "deleted":
            self.write(f"pods/team/{name}")
        elif how == "terminating":
            self.edit(name, deletionTimestamp="2030-01-01T01:00:00Z")
        elif how == "evicted":
            self.edit(name, status={"conditions": [{"type": "DisruptionTarget", "status": "True"}]})
            self.end(name, "terminating")
        else:
            self.edit(name, status={"phase": how})

    def claim(self, since, until, *parts):
        self.claims.append(HeldClaim("claim", "team", "n1", list(parts), since, until))

    def settle(self):
        self.settled.append(self.revision)

    def verdict(self):
        self.path.write_text("".join(self.lines))
        return check(self.path, self.claims, self.settled)

    def broken(self):
        return [violation.promise for violation in self.verdict().violations]
