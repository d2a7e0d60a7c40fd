# As much of Karpenter's NodeClaim as gpuweave uses, with the demands that the real one makes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodeclaims.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: NodeClaim, plural: nodeclaims}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Node, type: string, jsonPath: .status.nodeName}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [nodeClassRef, requirements]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: spec is immutable}
              properties:
                expireAfter: {type: string, default: 720h, pattern: "^(([0-9]+[smh])+|Never)$"}
                nodeClassRef:
                  type: object
                  required: [group, kind, name]
                  properties:
                    group: {type: string, pattern: "^[^/]+$"}
                    kind: {type: string, minLength: 1}
                    name: {type: string, minLength: 1}
                taints:
                  type: array
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: {type: string, minLength: 1}
                      value: {type: string}
                      effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
                requirements:
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    required: [key, operator]
                    x-kubernetes-validations:
                      - rule: self.operator != 'In' || (has(self.values) && size(self.values) > 0)
                        message: In needs values
                      - rule: >-
                          !(self.operator in ['Gt', 'Lt']) ||
                          (has(self.values) && size(self.values) == 1 && int(self.values[0]) >= 0)
                        message: Gt and Lt need one integer that is not negative
                      - rule: >-
                          !self.key.matches('(^|[.])(kubernetes.io|k8s.io|karpenter.sh)/') ||
                          self.key in ['node.kubernetes.io/instance-type', 'kubernetes.io/arch',
                          'kubernetes.io/os', 'topology.kubernetes.io/zone',
                          'topology.kubernetes.io/region', 'karpenter.sh/capacity-type']
                        message: the key's domain is restricted to well-known labels
                    properties:
                      key: {type: string, maxLength: 316}
                      operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]}
                      values: {type: array, items: {type: string, maxLength: 63}}
