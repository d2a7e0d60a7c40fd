# What the controller needs for clusters, pools, GPU objects and cost.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-controller-fleet
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaims]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [gpuweave.io]
    resources: [egpus, schedulingconfigtemplates]
    verbs: [list, watch]
  - apiGroups: [gpuweave.io]
    resources: [gpuclusters]
    verbs: [get, list, watch]
  - apiGroups: [gpuweave.io]
    resources: [gpunodes]
    verbs: [list, watch, delete]
  - apiGroups: [gpuweave.io]
    resources: [gpupools, gpus]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [gpuweave.io]
    resources: [gpuclusters/status, gpupools/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-controller-fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-controller-fleet}
subjects:
  - {kind: ServiceAccount, name: gpuweave-controller, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-controller-fleet
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gpuweave-card-models]
    verbs: [list, watch]
  # The heartbeats of node-agent.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-controller-fleet
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-controller-fleet}
subjects:
  - {kind: ServiceAccount, name: gpuweave-controller, namespace: {{ .Release.Namespace }}}
