apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-controller-workloads
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [gpuweave.io]
    resources: [gpuworkloads, gpupools]
    verbs: [get, list, watch]
  - apiGroups: [gpuweave.io]
    resources: [gpuconnections]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [gpuweave.io]
    resources: [gpuworkloads/status, gpuconnections/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-controller-workloads
roleRef:
  {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-controller-workloads}
subjects:
  - {kind: ServiceAccount, name: gpuweave-controller, namespace: {{ .Release.Namespace }}}
