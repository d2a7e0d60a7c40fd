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
                    fault:
                      description: Why the agent has marked the card unhealthy.
                      type: string
                      maxLength: 256
                      default: ''
                  required:
                  - uuid
                  - index
                  - model
                  - vramMiB
                maxItems: 64
              agent:
                description: node-agent writes this, so the cards are used only while it lives.
                type: boolean
                default: false
            default: {}
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                default: 0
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
        description: The cards of the Node that has the same name.
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .spec.gpus[0].model
    - name: MiB
      type: integer
      jsonPath: .spec.gpus[0].vramMiB
    - name: DriverReady
      type: string
      jsonPath: .status.conditions[?(@.type=="DriverReady")].status
    - name: CardsUsable
      type: string
      jsonPath: .status.conditions[?(@.type=="CardsUsable")].status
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
                    description: Bought nodes, with those on their way.
                    type: integer
                    minimum: 0
                    maximum: 100000
                  minNodes:
                    description: Bought nodes to keep, used or not.
                    type: integer
                    minimum: 0
                    maximum: 100000
                    default: 0
                  warmCards:
                    description: Empty cards to keep ready.
                    type: integer
                    minimum: 0
                    maximum: 100000
                    default: 0
                  maxCostPerHour:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    description: Of the bought nodes.
                    x-kubernetes-int-or-string: true
                  arrivalTimeout:
                    description: How long a new node has to show its cards.
                    type: string
                    pattern: ^([0-9]{1,6}[hms]){1,3}$
                    default: 15m
                  retryAfter:
                    description: How long an offer that failed to launch is left alone.
                    type: string
                    pattern: ^([0-9]{1,6}[hms]){1,3}$
                    default: 5m
                required:
                - nodeClasses
                - maxNodes
              compaction:
                type: object
                properties:
                  idleFor:
                    description: A bought node goes when idle this long.
                    type: string
                    pattern: ^([0-9]{1,6}[hms]){1,3}$
                    default: 10m
                  drain:
                    description: Also empty lightly used nodes whose pods fit elsewhere.
                    type: boolean
                    default: false
                default: {}
              pricing:
                type: object
                properties:
                  perCardHour:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    description: For a grant's larger fraction of its card.
                    x-kubernetes-int-or-string: true
                  perGiBHour:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    description: For granted memory.
                    x-kubernetes-int-or-string: true
                  perTflopsHour:
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    minimum: 0
                    maximum: 1000000000
                    description: For granted compute.
                    x-kubernetes-int-or-string: true
                  qos:
                    type: object
                    properties:
                      low:
                        type: object
                        properties:
                          perCardHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For a grant's larger fraction of its card.
                            x-kubernetes-int-or-string: true
                          perGiBHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted memory.
                            x-kubernetes-int-or-string: true
                          perTflopsHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted compute.
                            x-kubernetes-int-or-string: true
                      medium:
                        type: object
                        properties:
                          perCardHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For a grant's larger fraction of its card.
                            x-kubernetes-int-or-string: true
                          perGiBHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted memory.
                            x-kubernetes-int-or-string: true
                          perTflopsHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted compute.
                            x-kubernetes-int-or-string: true
                      high:
                        type: object
                        properties:
                          perCardHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For a grant's larger fraction of its card.
                            x-kubernetes-int-or-string: true
                          perGiBHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted memory.
                            x-kubernetes-int-or-string: true
                          perTflopsHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted compute.
                            x-kubernetes-int-or-string: true
                      critical:
                        type: object
                        properties:
                          perCardHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For a grant's larger fraction of its card.
                            x-kubernetes-int-or-string: true
                          perGiBHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted memory.
                            x-kubernetes-int-or-string: true
                          perTflopsHour:
                            pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                            minimum: 0
                            maximum: 1000000000
                            description: For granted compute.
                            x-kubernetes-int-or-string: true
                    description: A price that a level leaves out is the pool's.
                    default: {}
              workerImage:
                description: Runs the workers of TensorFusion's remote-mode pods.
                type: string
                default: ''
            default: {}
          status:
            type: object
            properties:
              nodes:
                description: Nodes that have cards.
                type: integer
                default: 0
              cards:
                type: integer
                default: 0
              capacity:
                type: object
                properties:
                  vramMiB:
                    type: integer
                    default: 0
                  tflops:
                    description: Cards of unknown compute add nothing.
                    type: number
                    default: 0
                default:
                  vramMiB: 0
                  tflops: 0
              virtualCapacity:
                type: object
                properties:
                  vramMiB:
                    type: integer
                    default: 0
                  tflops:
                    description: Cards of unknown compute add nothing.
                    type: number
                    default: 0
                description: With oversubscription.
                default:
                  vramMiB: 0
                  tflops: 0
              granted:
                type: object
                properties:
                  vramMiB:
                    type: integer
                    default: 0
                  tflops:
                    description: Cards of unknown compute add nothing.
                    type: number
                    default: 0
                default:
                  vramMiB: 0
                  tflops: 0
              observedGeneration:
                type: integer
                default: 0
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
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Cards
      type: integer
      jsonPath: .status.cards
    - name: MiB
      type: integer
      jsonPath: .status.capacity.vramMiB
    - name: VirtualMiB
      type: integer
      jsonPath: .status.virtualCapacity.vramMiB
    - name: GrantedMiB
      type: integer
      jsonPath: .status.granted.vramMiB
    - name: Template
      type: string
      jsonPath: .spec.schedulingConfigTemplate
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Overlap
      type: string
      jsonPath: .status.conditions[?(@.type=="Overlap")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuclusters.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Cluster
  names:
    kind: GPUCluster
    plural: gpuclusters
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
              pools:
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: The name of the GPUPool.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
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
                              description: Bought nodes, with those on their way.
                              type: integer
                              minimum: 0
                              maximum: 100000
                            minNodes:
                              description: Bought nodes to keep, used or not.
                              type: integer
                              minimum: 0
                              maximum: 100000
                              default: 0
                            warmCards:
                              description: Empty cards to keep ready.
                              type: integer
                              minimum: 0
                              maximum: 100000
                              default: 0
                            maxCostPerHour:
                              pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                              minimum: 0
                              maximum: 1000000000
                              description: Of the bought nodes.
                              x-kubernetes-int-or-string: true
                            arrivalTimeout:
                              description: How long a new node has to show its cards.
                              type: string
                              pattern: ^([0-9]{1,6}[hms]){1,3}$
                              default: 15m
                            retryAfter:
                              description: How long an offer that failed to launch is left alone.
                              type: string
                              pattern: ^([0-9]{1,6}[hms]){1,3}$
                              default: 5m
                          required:
                          - nodeClasses
                          - maxNodes
                        compaction:
                          type: object
                          properties:
                            idleFor:
                              description: A bought node goes when idle this long.
                              type: string
                              pattern: ^([0-9]{1,6}[hms]){1,3}$
                              default: 10m
                            drain:
                              description: Also empty lightly used nodes whose pods fit elsewhere.
                              type: boolean
                              default: false
                          default: {}
                        pricing:
                          type: object
                          properties:
                            perCardHour:
                              pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                              minimum: 0
                              maximum: 1000000000
                              description: For a grant's larger fraction of its card.
                              x-kubernetes-int-or-string: true
                            perGiBHour:
                              pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                              minimum: 0
                              maximum: 1000000000
                              description: For granted memory.
                              x-kubernetes-int-or-string: true
                            perTflopsHour:
                              pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                              minimum: 0
                              maximum: 1000000000
                              description: For granted compute.
                              x-kubernetes-int-or-string: true
                            qos:
                              type: object
                              properties:
                                low:
                                  type: object
                                  properties:
                                    perCardHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For a grant's larger fraction of its card.
                                      x-kubernetes-int-or-string: true
                                    perGiBHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted memory.
                                      x-kubernetes-int-or-string: true
                                    perTflopsHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted compute.
                                      x-kubernetes-int-or-string: true
                                medium:
                                  type: object
                                  properties:
                                    perCardHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For a grant's larger fraction of its card.
                                      x-kubernetes-int-or-string: true
                                    perGiBHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted memory.
                                      x-kubernetes-int-or-string: true
                                    perTflopsHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted compute.
                                      x-kubernetes-int-or-string: true
                                high:
                                  type: object
                                  properties:
                                    perCardHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For a grant's larger fraction of its card.
                                      x-kubernetes-int-or-string: true
                                    perGiBHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted memory.
                                      x-kubernetes-int-or-string: true
                                    perTflopsHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted compute.
                                      x-kubernetes-int-or-string: true
                                critical:
                                  type: object
                                  properties:
                                    perCardHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For a grant's larger fraction of its card.
                                      x-kubernetes-int-or-string: true
                                    perGiBHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted memory.
                                      x-kubernetes-int-or-string: true
                                    perTflopsHour:
                                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                                      minimum: 0
                                      maximum: 1000000000
                                      description: For granted compute.
                                      x-kubernetes-int-or-string: true
                              description: A price that a level leaves out is the pool's.
                              default: {}
                        workerImage:
                          description: Runs the workers of TensorFusion's remote-mode pods.
                          type: string
                          default: ''
                      default: {}
                  required:
                  - name
                maxItems: 64
            default: {}
          status:
            type: object
            properties:
              nodes:
                description: Nodes that have cards.
                type: integer
                default: 0
              cards:
                type: integer
                default: 0
              capacity:
                type: object
                properties:
                  vramMiB:
                    type: integer
                    default: 0
                  tflops:
                    description: Cards of unknown compute add nothing.
                    type: number
                    default: 0
                default:
                  vramMiB: 0
                  tflops: 0
              virtualCapacity:
                type: object
                properties:
                  vramMiB:
                    type: integer
                    default: 0
                  tflops:
                    description: Cards of unknown compute add nothing.
                    type: number
                    default: 0
                description: With oversubscription.
                default:
                  vramMiB: 0
                  tflops: 0
              granted:
                type: object
                properties:
                  vramMiB:
                    type: integer
                    default: 0
                  tflops:
                    description: Cards of unknown compute add nothing.
                    type: number
                    default: 0
                default:
                  vramMiB: 0
                  tflops: 0
              observedGeneration:
                type: integer
                default: 0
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
              pools:
                description: The pools that it owns.
                type: integer
                default: 0
          apiVersion:
            type: string
          kind:
            type: string
        required: []
        description: Declares GPUPools, owns them, and sums their status.
    additionalPrinterColumns:
    - name: Pools
      type: integer
      jsonPath: .status.pools
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Cards
      type: integer
      jsonPath: .status.cards
    - name: MiB
      type: integer
      jsonPath: .status.capacity.vramMiB
    - name: VirtualMiB
      type: integer
      jsonPath: .status.virtualCapacity.vramMiB
    - name: GrantedMiB
      type: integer
      jsonPath: .status.granted.vramMiB
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpus.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Cluster
  names:
    kind: GPU
    plural: gpus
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
          status:
            type: object
            properties:
              node:
                type: string
              index:
                type: integer
              uuid:
                type: string
              model:
                type: string
              pool:
                type: string
              vramMiB:
                type: integer
              tflops:
                type: number
              state:
                enum:
                - Free
                - InUse
                - Unavailable
                - Unhealthy
                type: string
              message:
                description: Why the card gets no new grant.
                type: string
                default: ''
              grantedVramMiB:
                type: integer
              grantedComputeMilli:
                type: integer
              holderCount:
                type: integer
              holders:
                type: array
                items:
                  type: object
                  properties:
                    kind:
                      enum:
                      - claim
                      - egpu
                      - pod
                      type: string
                    namespace:
                      type: string
                    name:
                      type: string
                    vramMiB:
                      type: integer
                    computeMilli:
                      type: integer
                    egpu:
                      description: The EGPU within whose slice this one lies.
                      type: string
                      default: ''
                  required:
                  - kind
                  - namespace
                  - name
                  - vramMiB
                  - computeMilli
            required:
            - node
            - index
            - uuid
            - model
            - pool
            - vramMiB
            - state
            - grantedVramMiB
            - grantedComputeMilli
            - holderCount
          apiVersion:
            type: string
          kind:
            type: string
        required: []
        description: One card and its holders. The controller writes it, and undoes any edit.
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .status.model
    - name: Pool
      type: string
      jsonPath: .status.pool
    - name: State
      type: string
      jsonPath: .status.state
    - name: MiB
      type: integer
      jsonPath: .status.vramMiB
    - name: GrantedMiB
      type: integer
      jsonPath: .status.grantedVramMiB
    - name: Holders
      type: integer
      jsonPath: .status.holderCount
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpunodeclasses.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Cluster
  names:
    kind: GPUNodeClass
    plural: gpunodeclasses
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
              karpenter:
                type: object
                properties:
                  nodeClassRef:
                    type: object
                    properties:
                      group:
                        type: string
                        pattern: ^[^/]+$
                      kind:
                        type: string
                        minLength: 1
                      name:
                        type: string
                        minLength: 1
                    required:
                    - group
                    - kind
                    - name
                  requirements:
                    description: Such as zones. The capacity type defaults to on-demand.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          minLength: 1
                        operator:
                          enum:
                          - DoesNotExist
                          - Exists
                          - Gt
                          - In
                          - Lt
                          - NotIn
                          type: string
                        values:
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
                    maxItems: 90
                required:
                - nodeClassRef
              offers:
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - instanceType
                type: array
                items:
                  type: object
                  properties:
                    instanceType:
                      type: string
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    gpuModel:
                      description: The driver's name.
                      type: string
                      maxLength: 128
                      minLength: 1
                    gpuCount:
                      type: integer
                      minimum: 1
                      maximum: 64
                    vramMiB:
                      description: Usable, on each card.
                      type: integer
                      minimum: 1
                      maximum: 16777216
                    cpu:
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                      minimum: 0
                      maximum: 1000000000
                      description: Allocatable cores.
                      x-kubernetes-int-or-string: true
                    memory:
                      pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
                      minimum: 0
                      maximum: 0
                      description: Allocatable memory.
                      x-kubernetes-int-or-string: true
                    ephemeralStorage:
                      pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
                      minimum: 0
                      maximum: 0
                      description: Allocatable disk. Taken as ample if left out.
                      x-kubernetes-int-or-string: true
                    costPerHour:
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                      minimum: 0
                      maximum: 1000000000
                      x-kubernetes-int-or-string: true
                  required:
                  - instanceType
                  - gpuModel
                  - gpuCount
                  - vramMiB
                  - cpu
                  - memory
                  - costPerHour
                maxItems: 100
                minItems: 1
              labels:
                description: For each new Node.
                type: object
                additionalProperties:
                  type: string
                default: {}
              taints:
                description: For each new Node.
                type: array
                items:
                  type: object
                  properties:
                    key:
                      type: string
                      minLength: 1
                    effect:
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                      type: string
                    value:
                      type: string
                      default: ''
                  required:
                  - key
                  - effect
            required:
            - karpenter
            - offers
          apiVersion:
            type: string
          kind:
            type: string
        required:
        - spec
        description: The machines that a pool may buy, and where from.
    additionalPrinterColumns:
    - name: NodeClass
      type: string
      jsonPath: .spec.karpenter.nodeClassRef.name
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpunodeclaims.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Cluster
  names:
    kind: GPUNodeClaim
    plural: gpunodeclaims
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
              pool:
                type: string
              nodeClass:
                type: string
              instanceType:
                description: The offer.
                type: string
              costPerHour:
                pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                minimum: 0
                maximum: 1000000000
                description: The offer's, when it was bought.
                x-kubernetes-int-or-string: true
            required:
            - pool
            - nodeClass
            - instanceType
            - costPerHour
            x-kubernetes-validations:
            - rule: self == oldSelf
              message: a claim's spec cannot change
          status:
            type: object
            properties:
              phase:
                enum:
                - Draining
                - Failed
                - Launching
                - Pending
                - Ready
                - Removing
                default: Pending
                type: string
              nodeName:
                type: string
                default: ''
              idleSince:
                type: string
              used:
                description: Whether the node has ever had a holder.
                type: boolean
                default: false
              classGeneration:
                description: Of the GPUNodeClass, when the node was launched.
                type: integer
                default: 0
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
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
        required:
        - spec
        description: One bought node, from the order to its removal. node-expander writes it.
    additionalPrinterColumns:
    - name: Pool
      type: string
      jsonPath: .spec.pool
    - name: Type
      type: string
      jsonPath: .spec.instanceType
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Node
      type: string
      jsonPath: .status.nodeName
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
              gpupool:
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuworkloads.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Namespaced
  names:
    kind: GPUWorkload
    plural: gpuworkloads
    categories:
    - gpuweave
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              template:
                type: object
                properties:
                  spec:
                    description: A pod's spec. It is checked when a worker is created.
                    x-kubernetes-preserve-unknown-fields: true
                    type: object
                  metadata:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        default: {}
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                        default: {}
                    default: {}
                required:
                - spec
              replicas:
                description: How many shared workers to keep.
                type: integer
                minimum: 0
                maximum: 1000
                default: 1
              port:
                description: Where a worker listens.
                type: integer
                minimum: 1
                maximum: 65535
                default: 8000
            required:
            - template
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                default: 0
              replicas:
                type: integer
                default: 0
              readyReplicas:
                type: integer
                default: 0
              updatedReplicas:
                type: integer
                default: 0
              peakReady:
                description: The most workers ready at once since a rollout began.
                type: integer
                default: 0
              selector:
                type: string
                default: ''
              setback:
                type: object
                properties:
                  revision:
                    type: string
                  count:
                    description: How many came in a row.
                    type: integer
                  retryAt:
                    description: In seconds since 1970.
                    type: number
                  reason:
                    type: string
                  message:
                    type: string
                required:
                - revision
                - count
                - retryAt
                - reason
                - message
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
        description: A set of worker pods, made from one template.
    additionalPrinterColumns:
    - name: Desired
      type: integer
      jsonPath: .spec.replicas
    - name: Updated
      type: integer
      jsonPath: .status.updatedReplicas
    - name: Ready
      type: integer
      jsonPath: .status.readyReplicas
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuconnections.gpuweave.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: gpuweave.io
  scope: Namespaced
  names:
    kind: GPUConnection
    plural: gpuconnections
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
              workload:
                description: A GPUWorkload of this namespace.
                type: string
                default: ''
              dedicated:
                description: Start a worker for this client alone, from the template.
                type: boolean
                default: false
              remote:
                type: object
                properties:
                  request:
                    description: In the form of gpuweave.io/request.
                    type: string
                  pool:
                    type: string
                    default: ''
                  qos:
                    type: string
                    default: ''
                required:
                - request
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                default: 0
              worker:
                type: string
                default: ''
              address:
                description: IP:PORT. Empty while no worker is ready.
                type: string
                default: ''
              setback:
                type: object
                properties:
                  revision:
                    type: string
                  count:
                    description: How many came in a row.
                    type: integer
                  retryAt:
                    description: In seconds since 1970.
                    type: number
                  reason:
                    type: string
                  message:
                    type: string
                required:
                - revision
                - count
                - retryAt
                - reason
                - message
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
        description: A client's link to one worker. It is named after the client's pod.
    additionalPrinterColumns:
    - name: Workload
      type: string
      jsonPath: .spec.workload
    - name: Worker
      type: string
      jsonPath: .status.worker
    - name: Address
      type: string
      jsonPath: .status.address
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
