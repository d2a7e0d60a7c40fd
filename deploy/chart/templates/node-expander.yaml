apiVersion: v1
kind: ConfigMap
metadata:
  name: gpuweave-node-expander
  namespace: {{ .Release.Namespace }}
{{- /* Rendered only when set, so that an upgrade does not undo a pause made with kubectl. */}}
{{- with .Values.nodeExpander.paused }}
data:
  paused: {{ . | quote }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuweave-node-expander
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-node-expander
rules:
  - apiGroups: [gpuweave.io]
    resources: [gpunodeclaims]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [gpuweave.io]
    resources: [gpunodeclaims/status]
    verbs: [patch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # The rest is what placement reads.
  - apiGroups: [gpuweave.io]
    resources:
      [gpunodeclasses, gpunodes, gpupools, schedulingconfigtemplates, gpuresourcequotas, egpus]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, namespaces, resourcequotas, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaims]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-node-expander
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-node-expander}
subjects:
  - {kind: ServiceAccount, name: gpuweave-node-expander, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-node-expander
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpuweave-node-expander]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gpuweave-card-models, gpuweave-node-expander]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-node-expander
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-node-expander}
subjects:
  - {kind: ServiceAccount, name: gpuweave-node-expander, namespace: {{ .Release.Namespace }}}
