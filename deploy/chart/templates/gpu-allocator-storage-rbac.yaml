apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-gpu-allocator-storage
rules:
  # The patches name a volume's claim and a claim's node.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-gpu-allocator-storage
roleRef:
  {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-gpu-allocator-storage}
subjects:
  - {kind: ServiceAccount, name: gpuweave-gpu-allocator, namespace: {{ .Release.Namespace }}}
