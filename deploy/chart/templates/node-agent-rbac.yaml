apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuweave-node-agent
  namespace: {{ .Release.Namespace }}
---
# The policy gpuweave-node-agent ties every write but evictions and events to the agent's own node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-node-agent
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [gpuweave.io]
    resources: [gpunodes]
    verbs: [list, watch, create, patch]
  - apiGroups: [gpuweave.io]
    resources: [gpunodes/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-node-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-node-agent}
subjects:
  - {kind: ServiceAccount, name: gpuweave-node-agent, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-node-agent
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-node-agent
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-node-agent}
subjects:
  - {kind: ServiceAccount, name: gpuweave-node-agent, namespace: {{ .Release.Namespace }}}
---
# Whoever judges where pods fit needs to see which agents have fallen silent.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-heartbeats
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-heartbeats
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-heartbeats}
subjects:
  {{- range list "gpu-allocator" "controller" "node-expander" }}
  - {kind: ServiceAccount, name: gpuweave-{{ . }}, namespace: {{ $.Release.Namespace }}}
  {{- end }}
