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
