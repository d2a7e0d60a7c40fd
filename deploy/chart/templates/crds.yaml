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
    subresources: {}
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
        required: []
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
    subresources:
      status: {}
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
              oversubscription:
                type: object
                properties:
                  vramPercent:
                    description: Of each card, that may be granted.
                    type: integer
                    minimum: 100
                    maximum: 1000
                    default: 100
                  tflopsPercent:
                    description: Of each card, that may be granted.
                    type: integer
                    minimum: 100
                    maximum: 1000
                    default: 100
                default: {}
              provisioning:
                type: object
                properties:
                  nodeClasses:
                    type: array
                    items:
                      type: string
                    minItems: 1
                  maxNodes:
                    type: integer
                    minimum: 0
                required:
                - nodeClasses
                - maxNodes
              compaction:
                type: object
                properties:
                  idleFor:
                    type: string
                    default: 10m
                  drain:
                    type: boolean
                    default: false
                default: {}
              pricing:
                type: object
                properties: {}
              workerImage:
                description: Runs the workers of TensorFusion's remote-mode pods.
                type: string
                default: ''
            default: {}
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                      default: ''
                    message:
                      type: string
                      default: ''
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
          apiVersion:
            type: string
          kind:
            type: string
        required: []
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
    subresources: {}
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
        required: []
        description: A placement policy. The one named default serves every pool that names no other.
    additionalPrinterColumns:
    - name: Policy
      type: string
      jsonPath: .spec.policy
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuresourcequotas.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Namespaced
  names:
    kind: GPUResourceQuota
    plural: gpuresourcequotas
    categories:
    - gpuweave
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              total:
                type: object
                properties:
                  vram:
                    pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
                    minimum: 0
                    maximum: 0
                    x-kubernetes-int-or-string: true
                  tflops:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    x-kubernetes-int-or-string: true
                  gpus:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    description: Each slice's larger fraction, summed.
                    x-kubernetes-int-or-string: true
                  pods:
                    description: Pods and claims that hold a grant.
                    type: integer
                    minimum: 0
                description: Over the whole namespace.
                default: {}
              single:
                type: object
                properties:
                  vram:
                    pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
                    minimum: 0
                    maximum: 0
                    x-kubernetes-int-or-string: true
                  tflops:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    x-kubernetes-int-or-string: true
                  gpuCount:
                    type: integer
                    minimum: 0
                description: For one pod, over all its cards.
                default: {}
              defaults:
                type: object
                properties:
                  vram:
                    pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
                    minimum: 0
                    maximum: 0
                    x-kubernetes-int-or-string: true
                  tflops:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    x-kubernetes-int-or-string: true
                description: On each card, for a pod that does not say.
                default: {}
              alertThresholdPercent:
                description: Use of any total from which the alert is raised.
                type: integer
                minimum: 0
                maximum: 100
                default: 95
            default: {}
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              used:
                type: object
                properties:
                  vram:
                    pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
                    minimum: 0
                    maximum: 0
                    x-kubernetes-int-or-string: true
                  tflops:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    x-kubernetes-int-or-string: true
                  gpus:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    description: Each slice's larger fraction, summed.
                    x-kubernetes-int-or-string: true
                  pods:
                    description: Pods and claims that hold a grant.
                    type: integer
                    minimum: 0
              usedPercent:
                description: Of the fullest total.
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                      default: ''
                    message:
                      type: string
                      default: ''
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
          apiVersion:
            type: string
          kind:
            type: string
        required: []
        description: Limits on what a namespace is granted. A missing field is no limit, and 0 is 0.
    additionalPrinterColumns:
    - name: VRAM
      type: string
      jsonPath: .status.used.vram
    - name: GPUs
      type: string
      jsonPath: .status.used.gpus
    - name: Used%
      type: integer
      jsonPath: .status.usedPercent
    - name: Alert
      type: string
      jsonPath: .status.conditions[?(@.type=="Alert")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadprofiles.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Namespaced
  names:
    kind: WorkloadProfile
    plural: workloadprofiles
    categories:
    - gpuweave
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              share:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
              vramRequest:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
              vramLimit:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
              tflopsRequest:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
              tflopsLimit:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
              gpuCount:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
              gpuModel:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
              qos:
                description: As the annotation of the same name.
                x-kubernetes-int-or-string: true
            default: {}
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                      default: ''
                    message:
                      type: string
                      default: ''
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
          apiVersion:
            type: string
          kind:
            type: string
        required: []
        description: A named request, from which a pod takes the values that it does not give itself.
    additionalPrinterColumns:
    - name: Valid
      type: string
      jsonPath: .status.conditions[?(@.type=="Valid")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: egpus.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Namespaced
  names:
    kind: EGPU
    plural: egpus
    categories:
    - gpuweave
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              nodeName:
                type: string
                maxLength: 253
                minLength: 1
              gpu:
                description: Card indices or UUIDs.
                type: array
                items:
                  x-kubernetes-int-or-string: true
                maxItems: 64
                minItems: 1
              resources:
                type: object
                properties:
                  capacity:
                    type: object
                    properties:
                      QGPUCore:
                        pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                        minimum: 0
                        maximum: 1000000000
                        description: Percent of each card's compute.
                        x-kubernetes-int-or-string: true
                      QGPUMemory:
                        pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                        minimum: 0
                        maximum: 1000000000
                        description: GiB on each card.
                        x-kubernetes-int-or-string: true
                required:
                - capacity
            required:
            - nodeName
            - gpu
            - resources
            x-kubernetes-validations:
            - rule: self == oldSelf
              message: 'an EGPU is fixed: delete it and create another'
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              availableReplicas:
                description: The cards it is held on.
                type: integer
              gpus:
                description: The grant.
                type: array
                items:
                  type: object
                  properties:
                    uuid:
                      type: string
                    vramMiB:
                      type: integer
                      minimum: 0
                      maximum: 4294967296
                    computeMilli:
                      type: integer
                      minimum: 0
                      maximum: 4294967296
                    containers:
                      type: array
                      items:
                        type: string
                  required:
                  - uuid
                  - vramMiB
                  - computeMilli
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                      default: ''
                    message:
                      type: string
                      default: ''
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
          apiVersion:
            type: string
          kind:
            type: string
        required:
        - spec
        description: A slice held for a namespace. Its pods draw from it with the annotation gpuweave.io/egpu.
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .spec.nodeName
    - name: GPU
      type: string
      jsonPath: .spec.gpu
    - name: QGPUMemory
      type: string
      jsonPath: .spec.resources.capacity.QGPUMemory
    - name: QGPUCore
      type: string
      jsonPath: .spec.resources.capacity.QGPUCore
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
