apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuweave-quota
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-quota
rules:
  - apiGroups: [gpuweave.io]
    resources: [gpuresourcequotas, gpunodes]
    verbs: [list, watch]
  - apiGroups: [gpuweave.io]
    resources: [gpuresourcequotas/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-quota
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-quota}
subjects:
  - {kind: ServiceAccount, name: gpuweave-quota, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-quota
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpuweave-quota]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gpuweave-card-models]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-quota
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-quota}
subjects:
  - {kind: ServiceAccount, name: gpuweave-quota, namespace: {{ .Release.Namespace }}}
