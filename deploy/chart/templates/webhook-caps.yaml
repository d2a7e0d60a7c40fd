# The webhook watches this, so a change reaches new pods without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpuweave-caps
  namespace: {{ .Release.Namespace }}
data:
  hamiCoreImage: {{ .Values.caps.hamiCoreImage | quote }}
  hamiCoreLibrary: {{ .Values.caps.hamiCoreLibrary | quote }}
  mpsDirectory: {{ .Values.caps.mpsDirectory | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-caps
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gpuweave-caps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-caps
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-caps}
subjects:
  - {kind: ServiceAccount, name: gpuweave-webhook, namespace: {{ .Release.Namespace }}}
