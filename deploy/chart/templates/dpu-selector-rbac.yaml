apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuweave-dpu-selector
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-dpu-selector
rules:
  - apiGroups: [provisioning.dpu.nvidia.com]
    resources: [dpus, dpunodes]
    verbs: [list, watch]
  # For the label gpuweave.io/dpu. The policy gpuweave-nodes allows no other change.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-dpu-selector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-dpu-selector}
subjects:
  - {kind: ServiceAccount, name: gpuweave-dpu-selector, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-dpu-selector
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpuweave-dpu-selector]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-dpu-selector
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-dpu-selector}
subjects:
  - {kind: ServiceAccount, name: gpuweave-dpu-selector, namespace: {{ .Release.Namespace }}}
