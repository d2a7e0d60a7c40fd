# RBAC cannot tie an agent to its node, so this does. A pod's token names the pod's node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpuweave-node-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      - apiGroups: [gpuweave.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [gpunodes, gpunodes/status]
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [leases]
  matchConditions:
    - name: an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gpuweave-node-agent'
  variables:
    - name: nodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: about
      expression: >-
        request.resource.resource == 'pods' ? oldObject.spec.?nodeName.orValue('') :
        request.resource.resource == 'leases' ? object.spec.?holderIdentity.orValue('') :
        object.metadata.name
  validations:
    - expression: variables.nodes.all(node, node == variables.about)
      reason: Forbidden
      message: an agent may act only on its own node
    - expression: request.resource.resource != 'pods' || oldObject.spec.schedulerName == 'gpuweave'
      reason: Forbidden
      message: an agent may delete only gpuweave's pods
    - expression: >-
        request.resource.resource != 'leases' || (object.metadata.name.startsWith('gpuweave-agent-') &&
        (oldObject == null || oldObject.spec.?holderIdentity == object.spec.?holderIdentity))
      reason: Forbidden
      message: an agent may write only its own Lease
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpuweave-node-agent
spec:
  policyName: gpuweave-node-agent
  validationActions: [Deny]
