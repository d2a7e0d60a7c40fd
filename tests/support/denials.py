"""What RBAC or the bus denied a service, from the servers' own logs."""

import re

from gpuweave.shared.api.subjects import BUS_USERS

# At this level RBAC logs only what it denies.
LOG_DENIALS = {"kube-apiserver": ["--vmodule=rbac=5"]}
_DENIAL = re.compile(
    r'RBAC: no rules authorize user "system:serviceaccount:gpuweave-[^"]*:gpuweave-'
    rf'|Violation - User "({"|".join(BUS_USERS)})"'
)


class Denials:
    def __init__(self):
        self._read = {}

    def watch(self, sandbox):
        for name in ("kube-apiserver", *sandbox.nats_servers):
            self._read[sandbox.log(name)] = 0

    def new(self):
        lines = []
        for path, start in self._read.items():
            if path.exists() and path.stat().st_size > start:
                with path.open("rb") as log:
                    log.seek(start)
                    lines += log.read().decode(errors="replace").splitlines()
                    self._read[path] = log.tell()
        return list(filter(_DENIAL.search, lines))


DENIALS = Denials()
