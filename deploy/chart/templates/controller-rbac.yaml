apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuweave-controller
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-controller
rules:
  - apiGroups: [gpuweave.io]
    resources: [workloadprofiles]
    verbs: [list, watch]
  - apiGroups: [gpuweave.io]
    resources: [workloadprofiles/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-controller}
subjects:
  - {kind: ServiceAccount, name: gpuweave-controller, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-controller
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpuweave-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-controller
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-controller}
subjects:
  - {kind: ServiceAccount, name: gpuweave-controller, namespace: {{ .Release.Namespace }}}
