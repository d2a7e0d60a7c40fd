apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuweave-webhook
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [gpuweave]
    verbs: [list, watch, patch]
  - apiGroups: [gpuweave.io]
    resources: [workloadprofiles, gpupools]
    verbs: [get, list, watch]
  - apiGroups: [gpuweave.io]
    resources: [gpuresourcequotas]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-webhook}
subjects:
  - {kind: ServiceAccount, name: gpuweave-webhook, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-webhook
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gpuweave-webhook-tls]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-webhook
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-webhook}
subjects:
  - {kind: ServiceAccount, name: gpuweave-webhook, namespace: {{ .Release.Namespace }}}
