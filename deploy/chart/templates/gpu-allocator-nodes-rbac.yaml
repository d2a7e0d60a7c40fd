apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-gpu-allocator-nodes
rules:
  # For the autoscalers' annotations. The policy gpuweave-nodes allows no other change.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-gpu-allocator-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-gpu-allocator-nodes}
subjects:
  - {kind: ServiceAccount, name: gpuweave-gpu-allocator, namespace: {{ .Release.Namespace }}}
