# Generated from shared/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpunodes.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Cluster
  names:
    kind: GPUNode
    plural: gpunodes
    categories:
    - gpuweave
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              gpus:
                description: The node's cards.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - uuid
                type: array
                items:
                  type: object
                  properties:
                    uuid:
                      description: From NVML.
                      type: string
                      maxLength: 128
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                    index:
                      description: The card's index on its node.
                      type: integer
                      minimum: 0
                      maximum: 1023
                    model:
                      description: The driver's name.
                      type: string
                      maxLength: 128
                      minLength: 1
                    vramMiB:
                      description: Usable memory.
                      type: integer
                      minimum: 1
                      maximum: 16777216
                    tflops:
                      description: 'Dense FP16. Default: the model table''s.'
                      type: number
                      minimum: 0.001
                      maximum: 1000000
                    healthy:
                      description: An unhealthy card gets no new grant.
                      type: boolean
                      default: true
                    link:
                      description: Cards with the same value share an NVLink island.
                      x-kubernetes-int-or-string: true
                    numa:
                      description: The card's NUMA node.
                      type: integer
                      minimum: 0
                  required:
                  - uuid
                  - index
                  - model
                  - vramMiB
                maxItems: 64
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
        description: The cards of the Node that has the same name.
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .spec.gpus[0].model
    - name: MiB
      type: integer
      jsonPath: .spec.gpus[0].vramMiB
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpupools.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Cluster
  names:
    kind: GPUPool
    plural: gpupools
    categories:
    - gpuweave
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              nodeSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                    default: {}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
              schedulingConfigTemplate:
                description: The SchedulingConfigTemplate that places pods on these nodes.
                type: string
                default: default
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
        description: A set of nodes. The pool named default has the nodes that no other selects.
    additionalPrinterColumns:
    - name: Template
      type: string
      jsonPath: .spec.schedulingConfigTemplate
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingconfigtemplates.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Cluster
  names:
    kind: SchedulingConfigTemplate
    plural: schedulingconfigtemplates
    categories:
    - gpuweave
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              policy:
                description: How to choose among the nodes and cards that fit.
                enum:
                - best-fit
                - pack
                - spread
                default: pack
                type: string
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
        description: A placement policy. The one named default serves every pool that names no other.
    additionalPrinterColumns:
    - name: Policy
      type: string
      jsonPath: .spec.policy
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
