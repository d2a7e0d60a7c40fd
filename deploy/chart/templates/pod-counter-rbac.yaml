apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuweave-pod-counter
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-pod-counter
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- range $group, $resources := .Values.podCounter.owners }}
  - apiGroups: [{{ quote $group }}]
    resources: {{ toJson $resources }}
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuweave-pod-counter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuweave-pod-counter}
subjects:
  - {kind: ServiceAccount, name: gpuweave-pod-counter, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuweave-pod-counter
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpuweave-pod-counter]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuweave-pod-counter
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuweave-pod-counter}
subjects:
  - {kind: ServiceAccount, name: gpuweave-pod-counter, namespace: {{ .Release.Namespace }}}
{{- with .Values.podCounter.owners }}
---
# RBAC cannot narrow a patch to one annotation, and whoever can edit a workload can run any pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpuweave-pod-counter
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range $group, $resources := . }}
      - apiGroups: [{{ quote $group }}]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: {{ toJson $resources }}
      {{- end }}
  matchConditions:
    - name: is-pod-counter
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:gpuweave-pod-counter'
  variables:
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        dyn(object).?spec == dyn(oldObject).?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(key, key in variables.after || key == 'gpuweave.io/enabled-count') &&
        variables.after.all(key, key == 'gpuweave.io/enabled-count' ||
          (key in variables.before && variables.before[key] == variables.after[key]))
      reason: Forbidden
      message: pod-counter writes only the annotation gpuweave.io/enabled-count
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpuweave-pod-counter
spec:
  policyName: gpuweave-pod-counter
  validationActions: [Deny]
{{- end }}
