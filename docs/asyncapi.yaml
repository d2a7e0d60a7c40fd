# Generated from shared/api by `make generate`.
asyncapi: 3.0.0
info:
  title: gpuweave
  version: 0.1.0
defaultContentType: application/json
servers:
  cluster:
    host: gpuweave-nats.gpuweave-system.svc:4222
    protocol: nats
    description: It requires TLS.
    security:
    - type: userPassword
channels:
  gpu.allocate:
    address: gpuweave.v1.gpu.allocate
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.gpu_messages.AllocateRequest'
  gpu.allocate.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/ClaimReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  gpu.renew:
    address: gpuweave.v1.gpu.renew
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/RenewRequest'
  gpu.renew.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/ClaimReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  gpu.release:
    address: gpuweave.v1.gpu.release
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/ClaimRef'
  gpu.release.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/ReleaseReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  gpu.list:
    address: gpuweave.v1.gpu.list
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.gpu_messages.ListRequest'
  gpu.list.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.gpu_messages.ListReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  gpu.explain:
    address: gpuweave.v1.gpu.explain
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/ExplainRequest'
  gpu.explain.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/ExplainReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  gpu.usage:
    address: gpuweave.v1.gpu.usage
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.gpu_messages.ListRequest'
  gpu.usage.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/UsageReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  gpu.ports:
    address: gpuweave.v1.gpu.ports
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/PortsRequest'
  gpu.ports.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/PortsReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  gpu.close:
    address: gpuweave.v1.gpu.close
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/CloseRequest'
  gpu.close.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/CloseReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  quota.admit:
    address: gpuweave.v1.quota.admit
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/AdmitRequest'
  quota.admit.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/AdmitReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  quota.get:
    address: gpuweave.v1.quota.get
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/QuotaRequest'
  quota.get.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/QuotaReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  counter.get:
    address: gpuweave.v1.counter.get
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.counter_messages.GetRequest'
  counter.get.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/CountReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  counter.increase:
    address: gpuweave.v1.counter.increase
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/IncreaseRequest'
  counter.increase.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/IncreaseReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  counter.decrease:
    address: gpuweave.v1.counter.decrease
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/HoldRef'
  counter.decrease.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/ReleaseReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  ports.allocate:
    address: gpuweave.v1.ports.allocate
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.port_messages.AllocateRequest'
  ports.allocate.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/PortReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  ports.release:
    address: gpuweave.v1.ports.release
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/HoldRef'
  ports.release.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/ReleaseReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  ports.list:
    address: gpuweave.v1.ports.list
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.port_messages.ListRequest'
  ports.list.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.port_messages.ListReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  dpu.get:
    address: gpuweave.v1.dpu.get
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.dpu_messages.GetRequest'
  dpu.get.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/DpuReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  dpu.list:
    address: gpuweave.v1.dpu.list
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.dpu_messages.ListRequest'
  dpu.list.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/gpuweave.shared.api.dpu_messages.ListReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  nodes.expand:
    address: gpuweave.v1.nodes.expand
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/ExpandRequest'
  nodes.expand.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/ExpandReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  nodes.list:
    address: gpuweave.v1.nodes.list
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/NodesRequest'
  nodes.list.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/NodesReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  cost.get:
    address: gpuweave.v1.cost.get
    messages:
      request:
        headers:
          type: object
          properties:
            traceparent:
              type: string
              description: W3C trace context.
            gpuweave-timeout-ms:
              type: string
              description: How long the caller waits.
        payload:
          $ref: '#/components/schemas/CostRequest'
  cost.get.reply:
    address: null
    messages:
      reply:
        payload:
          $ref: '#/components/schemas/CostReply'
      error:
        payload:
          $ref: '#/components/schemas/ErrorReply'
  events.gpu.granted:
    address: gpuweave.v1.events.gpu.granted
    messages:
      event:
        payload:
          $ref: '#/components/schemas/Grant'
  events.gpu.released:
    address: gpuweave.v1.events.gpu.released
    messages:
      event:
        payload:
          $ref: '#/components/schemas/Grant'
operations:
  gpu.allocate:
    action: receive
    channel:
      $ref: '#/channels/gpu.allocate'
    summary: Claim cards until they are released, or the lease runs out.
    description: gpu-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/gpu.allocate.reply'
  gpu.renew:
    action: receive
    channel:
      $ref: '#/channels/gpu.renew'
    summary: Extend a claim's lease.
    description: gpu-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/gpu.renew.reply'
  gpu.release:
    action: receive
    channel:
      $ref: '#/channels/gpu.release'
    summary: Give a claim's cards back.
    description: gpu-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/gpu.release.reply'
  gpu.list:
    action: receive
    channel:
      $ref: '#/channels/gpu.list'
    summary: List the holders of cards.
    description: gpu-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/gpu.list.reply'
  gpu.explain:
    action: receive
    channel:
      $ref: '#/channels/gpu.explain'
    summary: Say why a pod waits, or whether a request would fit.
    description: gpu-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/gpu.explain.reply'
  gpu.usage:
    action: receive
    channel:
      $ref: '#/channels/gpu.usage'
    summary: Sum the fleet's capacity and its use.
    description: gpu-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/gpu.usage.reply'
  gpu.ports:
    action: receive
    channel:
      $ref: '#/channels/gpu.ports'
    summary: List the host ports that pods use.
    description: gpu-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/gpu.ports.reply'
  gpu.close:
    action: receive
    channel:
      $ref: '#/channels/gpu.close'
    summary: Stop new grants on a node for a while.
    description: gpu-allocator answers. Only an integrator that holds every namespace may ask.
    reply:
      channel:
        $ref: '#/channels/gpu.close.reply'
  quota.admit:
    action: receive
    channel:
      $ref: '#/channels/quota.admit'
    summary: Give a namespace's defaults, and the ceilings that a pod is over.
    description: quota answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/quota.admit.reply'
  quota.get:
    action: receive
    channel:
      $ref: '#/channels/quota.get'
    summary: Give a namespace's quotas and its use.
    description: quota answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/quota.get.reply'
  counter.get:
    action: receive
    channel:
      $ref: '#/channels/counter.get'
    summary: List an owner's taken slots.
    description: pod-counter answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/counter.get.reply'
  counter.increase:
    action: receive
    channel:
      $ref: '#/channels/counter.increase'
    summary: Take or renew one of an owner's slots.
    description: pod-counter answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/counter.increase.reply'
  counter.decrease:
    action: receive
    channel:
      $ref: '#/channels/counter.decrease'
    summary: Give a slot back.
    description: pod-counter answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/counter.decrease.reply'
  ports.allocate:
    action: receive
    channel:
      $ref: '#/channels/ports.allocate'
    summary: Take or renew a host port.
    description: port-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/ports.allocate.reply'
  ports.release:
    action: receive
    channel:
      $ref: '#/channels/ports.release'
    summary: Give a host port back.
    description: port-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/ports.release.reply'
  ports.list:
    action: receive
    channel:
      $ref: '#/channels/ports.list'
    summary: List the held host ports.
    description: port-allocator answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/ports.list.reply'
  dpu.get:
    action: receive
    channel:
      $ref: '#/channels/dpu.get'
    summary: Say which DPU serves a node.
    description: dpu-selector answers. Every integrator may ask.
    reply:
      channel:
        $ref: '#/channels/dpu.get.reply'
  dpu.list:
    action: receive
    channel:
      $ref: '#/channels/dpu.list'
    summary: List DPUs.
    description: dpu-selector answers. Every integrator may ask.
    reply:
      channel:
        $ref: '#/channels/dpu.list.reply'
  nodes.expand:
    action: receive
    channel:
      $ref: '#/channels/nodes.expand'
    summary: Buy room for requests that nobody has made yet.
    description: node-expander answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/nodes.expand.reply'
  nodes.list:
    action: receive
    channel:
      $ref: '#/channels/nodes.list'
    summary: List the bought nodes.
    description: node-expander answers. Every integrator may ask.
    reply:
      channel:
        $ref: '#/channels/nodes.list.reply'
  cost.get:
    action: receive
    channel:
      $ref: '#/channels/cost.get'
    summary: Say who spent what.
    description: controller answers. An integrator may ask about its own namespaces.
    reply:
      channel:
        $ref: '#/channels/cost.get.reply'
  events.gpu.granted:
    action: send
    channel:
      $ref: '#/channels/events.gpu.granted'
    summary: A grant is final.
  events.gpu.released:
    action: send
    channel:
      $ref: '#/channels/events.gpu.released'
    summary: A holder gave its cards up.
components:
  schemas:
    ErrorReply:
      title: ErrorReply
      type: object
      properties:
        error:
          anyOf:
          - $ref: '#/components/schemas/Failure'
          - type: 'null'
          default: null
      required: []
    Failure:
      title: Failure
      type: object
      properties:
        code:
          $ref: '#/components/schemas/ErrorCode'
        message:
          type: string
      required:
      - code
      - message
    ErrorCode:
      title: ErrorCode
      enum:
      - busy
      - conflict
      - forbidden
      - internal
      - invalid
      - no_room
      - not_found
      - over_quota
      - timeout
      - too_large
      - unavailable
    Grant:
      title: Grant
      description: One holder of cards. A claim's name is its id.
      type: object
      properties:
        kind:
          enum:
          - claim
          - egpu
          - pod
        namespace:
          type: string
        name:
          type: string
        node:
          type: string
        gpus:
          type: array
          items:
            $ref: '#/components/schemas/Slice'
        uid:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        expiresAt:
          anyOf:
          - type: string
          - type: 'null'
          default: null
      required:
      - kind
      - namespace
      - name
      - node
      - gpus
    Slice:
      title: Slice
      description: 'Part of one card: whole MiB, and thousandths of its compute.'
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
          default: []
      required:
      - uuid
      - vramMiB
      - computeMilli
    gpuweave.shared.api.gpu_messages.AllocateRequest:
      title: AllocateRequest
      type: object
      properties:
        id:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
        leaseSeconds:
          type: integer
          minimum: 1
          maximum: 3600
          default: 60
        request:
          $ref: '#/components/schemas/Wanted'
        nodeSelector:
          type: object
          propertyNames:
            maxLength: 317
          additionalProperties:
            type: string
            maxLength: 317
          maxProperties: 64
          default: {}
      required:
      - id
      - request
      additionalProperties: false
    Wanted:
      title: Wanted
      description: The same values as the pod annotations take.
      type: object
      properties:
        share:
          anyOf:
          - type: string
          - type: integer
          - type: number
          - type: 'null'
          default: null
        vram:
          anyOf:
          - type: string
          - type: integer
          - type: number
          - type: 'null'
          default: null
        tflops:
          anyOf:
          - type: string
          - type: integer
          - type: number
          - type: 'null'
          default: null
        gpuCount:
          anyOf:
          - type: string
          - type: integer
          - type: number
          - type: 'null'
          default: null
        gpuModel:
          anyOf:
          - type: string
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    ClaimReply:
      title: ClaimReply
      type: object
      properties:
        id:
          type: string
        node:
          type: string
        gpus:
          type: array
          items:
            $ref: '#/components/schemas/Slice'
        expiresAt:
          type: string
      required:
      - id
      - node
      - gpus
      - expiresAt
    RenewRequest:
      title: RenewRequest
      type: object
      properties:
        id:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
        leaseSeconds:
          type: integer
          minimum: 1
          maximum: 3600
          default: 60
      required:
      - id
      additionalProperties: false
    ClaimRef:
      title: ClaimRef
      type: object
      properties:
        id:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
      required:
      - id
      additionalProperties: false
    ReleaseReply:
      title: ReleaseReply
      type: object
      properties:
        id:
          type: string
        released:
          type: boolean
      required:
      - id
      - released
    gpuweave.shared.api.gpu_messages.ListRequest:
      title: ListRequest
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
        namespace:
          anyOf:
          - type: string
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          - type: 'null'
          default: null
        node:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        kind:
          anyOf:
          - enum:
            - claim
            - egpu
            - pod
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    gpuweave.shared.api.gpu_messages.ListReply:
      title: ListReply
      type: object
      properties:
        items:
          type: array
          items:
            $ref: '#/components/schemas/Grant'
        next:
          type: string
      required:
      - items
      - next
    ExplainRequest:
      title: ExplainRequest
      description: About a stored pod, or else about a request that nobody has made yet.
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
        pod:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        request:
          anyOf:
          - $ref: '#/components/schemas/Wanted'
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    ExplainReply:
      title: ExplainReply
      type: object
      properties:
        state:
          $ref: '#/components/schemas/State'
        summary:
          type: string
        reason:
          anyOf:
          - $ref: '#/components/schemas/Reason'
          - type: 'null'
          default: null
        neverFits:
          type: boolean
          default: false
        nodeCount:
          type: integer
          default: 0
        nodes:
          type: array
          items:
            $ref: '#/components/schemas/NodeVerdict'
          default: []
        next:
          type: string
          default: ''
      required:
      - state
      - summary
    State:
      title: State
      enum:
      - bound
      - ended
      - fits
      - gated
      - invalid
      - not-ours
      - waiting
    Reason:
      title: Reason
      description: The reason of a waiting pod's `PodScheduled` condition.
      enum:
      - InvalidRequest
      - QuotaExceeded
      - SchedulerError
      - Unschedulable
      - WaitingForGang
    NodeVerdict:
      title: NodeVerdict
      type: object
      properties:
        node:
          type: string
        misses:
          type: array
          items:
            $ref: '#/components/schemas/Miss'
          default: []
      required:
      - node
    Miss:
      title: Miss
      description: One cause on one node. The figures, where the cause has any, are in `unit`.
      type: object
      properties:
        cause:
          $ref: '#/components/schemas/Cause'
        message:
          type: string
        fix:
          type: string
        requested:
          anyOf:
          - type: integer
          - type: 'null'
          default: null
        used:
          anyOf:
          - type: integer
          - type: 'null'
          default: null
        capacity:
          anyOf:
          - type: integer
          - type: 'null'
          default: null
        unit:
          type: string
          default: ''
      required:
      - cause
      - message
      - fix
    Cause:
      title: Cause
      description: Why one node does not take a request.
      enum:
      - CPU
      - Closed
      - Cordoned
      - EGPU
      - GPUCompute
      - GPUCount
      - GPUMemory
      - GPUModel
      - HostPort
      - Memory
      - NoCards
      - NoDPU
      - NodeAffinity
      - NodeSelector
      - NotReady
      - OtherOwner
      - OtherResource
      - PodAffinity
      - PodAntiAffinity
      - PodCount
      - Pool
      - SlotOrPortTaken
      - Taint
      - TopologySpread
      - UnknownTFLOPS
      - Volume
      - VolumeLimit
    UsageReply:
      title: UsageReply
      type: object
      properties:
        capacity:
          $ref: '#/components/schemas/Capacity'
        used:
          $ref: '#/components/schemas/Usage'
        items:
          type: array
          items:
            $ref: '#/components/schemas/NamespaceUsage'
        next:
          type: string
      required:
      - capacity
      - used
      - items
      - next
    Capacity:
      title: Capacity
      type: object
      properties:
        nodes:
          type: integer
        cards:
          type: integer
        vramMiB:
          type: integer
      required:
      - nodes
      - cards
      - vramMiB
    Usage:
      title: Usage
      type: object
      properties:
        holders:
          type: integer
        vramMiB:
          type: integer
        computeMilli:
          type: integer
        gpusMilli:
          type: integer
        gflops:
          type: integer
      required:
      - holders
      - vramMiB
      - computeMilli
      - gpusMilli
      - gflops
    NamespaceUsage:
      title: NamespaceUsage
      type: object
      properties:
        holders:
          type: integer
        vramMiB:
          type: integer
        computeMilli:
          type: integer
        gpusMilli:
          type: integer
        gflops:
          type: integer
        namespace:
          type: string
      required:
      - holders
      - vramMiB
      - computeMilli
      - gpusMilli
      - gflops
      - namespace
    PortsRequest:
      title: PortsRequest
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
        namespace:
          anyOf:
          - type: string
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          - type: 'null'
          default: null
        node:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        kind:
          anyOf:
          - enum:
            - claim
            - egpu
            - pod
          - type: 'null'
          default: null
        ports:
          anyOf:
          - type: array
            items:
              type: integer
            uniqueItems: true
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    PortsReply:
      title: PortsReply
      type: object
      properties:
        items:
          type: array
          items:
            $ref: '#/components/schemas/PortInUse'
        next:
          type: string
      required:
      - items
      - next
    PortInUse:
      title: PortInUse
      type: object
      properties:
        node:
          type: string
        port:
          type: integer
        protocol:
          type: string
        ip:
          type: string
        namespace:
          type: string
        pod:
          type: string
      required:
      - node
      - port
      - protocol
      - ip
      - namespace
      - pod
    CloseRequest:
      title: CloseRequest
      type: object
      properties:
        node:
          type: string
          maxLength: 253
          minLength: 1
        closed:
          type: boolean
          default: true
        leaseSeconds:
          type: integer
          minimum: 1
          maximum: 3600
          default: 60
      required:
      - node
      additionalProperties: false
    CloseReply:
      title: CloseReply
      type: object
      properties:
        node:
          type: string
        closedUntil:
          anyOf:
          - type: string
          - type: 'null'
        holders:
          type: integer
      required:
      - node
      - closedUntil
      - holders
    AdmitRequest:
      title: AdmitRequest
      type: object
      properties:
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
        requests:
          type: array
          items:
            $ref: '#/components/schemas/GpuRequest'
          maxItems: 16
          default: []
        revision:
          type: string
          default: ''
      required: []
      additionalProperties: false
    GpuRequest:
      title: GpuRequest
      description: 'One grant: what its containers share of each of `count` cards.


        Where several fields speak of memory, or of compute, the largest counts. With none of memory,

        it takes the same fraction as of compute.'
      type: object
      properties:
        count:
          type: integer
          minimum: 1
          maximum: 64
          default: 1
        shareMilli:
          type: integer
          minimum: 0
          maximum: 1000
          default: 0
        vramMiB:
          type: integer
          minimum: 0
          maximum: 16777216
          default: 0
        gflops:
          type: integer
          minimum: 0
          maximum: 1000000000
          default: 0
        gflopsLimit:
          type: integer
          minimum: 0
          maximum: 1000000000
          default: 0
        models:
          type: array
          items:
            type: string
          default: []
        containers:
          type: array
          items:
            type: string
          default: []
        vramMilli:
          type: integer
          minimum: 0
          maximum: 1000
          default: 0
        computeMilli:
          type: integer
          minimum: 0
          maximum: 1000
          default: 0
        computeLimitMilli:
          type: integer
          minimum: 0
          maximum: 1000
          default: 0
        only:
          anyOf:
          - $ref: '#/components/schemas/CardFilter'
          - type: 'null'
          default: null
        egpu:
          type: string
          default: ''
      required: []
      additionalProperties: false
    CardFilter:
      title: CardFilter
      description: Other systems' ways of naming cards. Every field that is set must hold.
      type: object
      properties:
        exactModels:
          type: array
          items:
            type: string
          default: []
        modelParts:
          type: array
          items:
            type: string
          default: []
        notModelParts:
          type: array
          items:
            type: string
          default: []
        uuids:
          type: array
          items:
            type: string
          default: []
        notUuids:
          type: array
          items:
            type: string
          default: []
        indices:
          type: array
          items:
            type: integer
          default: []
      required: []
      additionalProperties: false
    AdmitReply:
      title: AdmitReply
      type: object
      properties:
        defaults:
          $ref: '#/components/schemas/QuotaDefaults'
        refusals:
          type: array
          items:
            type: string
        revision:
          type: string
        lasting:
          type: boolean
      required:
      - defaults
      - refusals
      - revision
      - lasting
    QuotaDefaults:
      title: QuotaDefaults
      type: object
      properties:
        vram:
          anyOf:
          - pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
            minimum: 0
            maximum: 0
            anyOf:
            - type: integer
            - type: string
          - type: 'null'
          default: null
        tflops:
          anyOf:
          - pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
            minimum: 0
            maximum: 1000000000
            anyOf:
            - type: integer
            - type: string
          - type: 'null'
          default: null
      required: []
    QuotaRequest:
      title: QuotaRequest
      type: object
      properties:
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
      required: []
      additionalProperties: false
    QuotaReply:
      title: QuotaReply
      type: object
      properties:
        used:
          $ref: '#/components/schemas/Totals'
        quotas:
          type: array
          items:
            $ref: '#/components/schemas/QuotaState'
      required:
      - used
      - quotas
    Totals:
      title: Totals
      type: object
      properties:
        vram:
          anyOf:
          - pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
            minimum: 0
            maximum: 0
            anyOf:
            - type: integer
            - type: string
          - type: 'null'
          default: null
        tflops:
          anyOf:
          - pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
            minimum: 0
            maximum: 1000000000
            anyOf:
            - type: integer
            - type: string
          - type: 'null'
          default: null
        gpus:
          anyOf:
          - pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
            minimum: 0
            maximum: 1000000000
            description: Each slice's larger fraction, summed.
            anyOf:
            - type: integer
            - type: string
          - type: 'null'
          default: null
        pods:
          anyOf:
          - description: Pods and claims that hold a grant.
            type: integer
            minimum: 0
          - type: 'null'
          default: null
      required: []
    QuotaState:
      title: QuotaState
      type: object
      properties:
        name:
          type: string
        spec:
          $ref: '#/components/schemas/GpuQuotaSpec'
        usedPercent:
          type: integer
        alert:
          type: boolean
      required:
      - name
      - spec
      - usedPercent
      - alert
    GpuQuotaSpec:
      title: GpuQuotaSpec
      type: object
      properties:
        total:
          description: Over the whole namespace.
          $ref: '#/components/schemas/Totals'
          default: {}
        single:
          description: For one pod, over all its cards.
          $ref: '#/components/schemas/Ceilings'
          default: {}
        defaults:
          description: On each card, for a pod that does not say.
          $ref: '#/components/schemas/QuotaDefaults'
          default: {}
        alertThresholdPercent:
          description: Use of any total from which the alert is raised.
          type: integer
          minimum: 0
          maximum: 100
          default: 95
      required: []
    Ceilings:
      title: Ceilings
      type: object
      properties:
        vram:
          anyOf:
          - pattern: ^(0|[0-9]{1,9}(\.[0-9]{1,6})? ?([MGTP]iB?|[MGTP]))$
            minimum: 0
            maximum: 0
            anyOf:
            - type: integer
            - type: string
          - type: 'null'
          default: null
        tflops:
          anyOf:
          - pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
            minimum: 0
            maximum: 1000000000
            anyOf:
            - type: integer
            - type: string
          - type: 'null'
          default: null
        gpuCount:
          anyOf:
          - type: integer
            minimum: 0
          - type: 'null'
          default: null
      required: []
    gpuweave.shared.api.counter_messages.GetRequest:
      title: GetRequest
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
        owner:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          anyOf:
          - type: string
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          - type: 'null'
          default: null
      required:
      - owner
      additionalProperties: false
    CountReply:
      title: CountReply
      type: object
      properties:
        count:
          type: integer
        items:
          type: array
          items:
            $ref: '#/components/schemas/SlotItem'
        next:
          type: string
      required:
      - count
      - items
      - next
    SlotItem:
      title: SlotItem
      type: object
      properties:
        kind:
          enum:
          - admission
          - claim
          - pod
        namespace:
          type: string
        id:
          type: string
        pod:
          anyOf:
          - type: string
          - type: 'null'
        expiresAt:
          anyOf:
          - type: string
          - type: 'null'
        slot:
          type: integer
      required:
      - kind
      - namespace
      - id
      - pod
      - expiresAt
      - slot
    IncreaseRequest:
      title: IncreaseRequest
      type: object
      properties:
        id:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
        leaseSeconds:
          type: integer
          minimum: 1
          maximum: 3600
          default: 60
        dryRun:
          type: boolean
          default: false
        forPod:
          anyOf:
          - $ref: '#/components/schemas/ForPod'
          - type: 'null'
          default: null
        owner:
          type: string
          maxLength: 253
          minLength: 1
        replicas:
          type: integer
          minimum: 0
        mirrorTo:
          anyOf:
          - $ref: '#/components/schemas/OwnerObject'
          - type: 'null'
          default: null
      required:
      - id
      - owner
      - replicas
      additionalProperties: false
    ForPod:
      title: ForPod
      description: Marks a request as the webhook's. Its `id` is then the tag that the pod will carry.
      type: object
      properties:
        name:
          type: string
          default: ''
        carriedTag:
          anyOf:
          - type: string
            pattern: ^[0-9a-f]{32}$
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    OwnerObject:
      title: OwnerObject
      type: object
      properties:
        apiVersion:
          type: string
          maxLength: 253
          minLength: 1
        kind:
          type: string
          maxLength: 253
          minLength: 1
        name:
          type: string
          maxLength: 253
          minLength: 1
      required:
      - apiVersion
      - kind
      - name
      additionalProperties: false
    IncreaseReply:
      title: IncreaseReply
      type: object
      properties:
        id:
          type: string
        slot:
          type: integer
        count:
          type: integer
        expiresAt:
          type: string
      required:
      - id
      - slot
      - count
      - expiresAt
    HoldRef:
      title: HoldRef
      type: object
      properties:
        id:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
      required:
      - id
      additionalProperties: false
    gpuweave.shared.api.port_messages.AllocateRequest:
      title: AllocateRequest
      type: object
      properties:
        id:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
        leaseSeconds:
          type: integer
          minimum: 1
          maximum: 3600
          default: 60
        dryRun:
          type: boolean
          default: false
        forPod:
          anyOf:
          - $ref: '#/components/schemas/ForPod'
          - type: 'null'
          default: null
        node:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        avoid:
          type: array
          items:
            type: integer
          uniqueItems: true
          default: []
      required:
      - id
      additionalProperties: false
    PortReply:
      title: PortReply
      type: object
      properties:
        id:
          type: string
        port:
          type: integer
        node:
          anyOf:
          - type: string
          - type: 'null'
        expiresAt:
          type: string
      required:
      - id
      - port
      - node
      - expiresAt
    gpuweave.shared.api.port_messages.ListRequest:
      title: ListRequest
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
        namespace:
          anyOf:
          - type: string
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          - type: 'null'
          default: null
        node:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        kind:
          anyOf:
          - enum:
            - admission
            - claim
            - pod
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    gpuweave.shared.api.port_messages.ListReply:
      title: ListReply
      type: object
      properties:
        items:
          type: array
          items:
            $ref: '#/components/schemas/PortItem'
        next:
          type: string
      required:
      - items
      - next
    PortItem:
      title: PortItem
      type: object
      properties:
        kind:
          enum:
          - admission
          - claim
          - pod
        namespace:
          type: string
        id:
          type: string
        pod:
          anyOf:
          - type: string
          - type: 'null'
        expiresAt:
          anyOf:
          - type: string
          - type: 'null'
        port:
          type: integer
        node:
          anyOf:
          - type: string
          - type: 'null'
      required:
      - kind
      - namespace
      - id
      - pod
      - expiresAt
      - port
      - node
    gpuweave.shared.api.dpu_messages.GetRequest:
      title: GetRequest
      type: object
      properties:
        dpuNode:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        node:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        namespace:
          anyOf:
          - type: string
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          - type: 'null'
          default: null
        labelSelector:
          type: string
          maxLength: 4096
          default: ''
        indexField:
          anyOf:
          - enum:
            - spec.dpuNodeName
            - spec.nodeName
          - type: 'null'
          default: null
        select:
          enum:
          - annotated
          - only
          - ready
          default: only
        annotation:
          type: string
          maxLength: 317
          minLength: 1
          default: storage.nvidia.com/preferred-dpu
      required: []
      additionalProperties: false
    DpuReply:
      title: DpuReply
      type: object
      properties:
        name:
          type: string
        namespace:
          type: string
        dpuNode:
          anyOf:
          - type: string
          - type: 'null'
        node:
          anyOf:
          - type: string
          - type: 'null'
        phase:
          type: string
        ready:
          type: boolean
        labelValue:
          type: string
        dpuDeviceName:
          type: string
        serialNumber:
          type: string
        pciAddress:
          type: string
      required:
      - name
      - namespace
      - dpuNode
      - node
      - phase
      - ready
      - labelValue
      - dpuDeviceName
      - serialNumber
      - pciAddress
    gpuweave.shared.api.dpu_messages.ListRequest:
      title: ListRequest
      type: object
      properties:
        dpuNode:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        node:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        namespace:
          anyOf:
          - type: string
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          - type: 'null'
          default: null
        labelSelector:
          type: string
          maxLength: 4096
          default: ''
        indexField:
          anyOf:
          - enum:
            - spec.dpuNodeName
            - spec.nodeName
          - type: 'null'
          default: null
        select:
          enum:
          - annotated
          - only
          - ready
          default: only
        annotation:
          type: string
          maxLength: 317
          minLength: 1
          default: storage.nvidia.com/preferred-dpu
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
      required: []
      additionalProperties: false
    gpuweave.shared.api.dpu_messages.ListReply:
      title: ListReply
      type: object
      properties:
        items:
          type: array
          items:
            $ref: '#/components/schemas/DpuReply'
        next:
          type: string
      required:
      - items
      - next
    ExpandRequest:
      title: ExpandRequest
      description: Room for `count` requests.
      type: object
      properties:
        id:
          type: string
          maxLength: 253
          minLength: 1
        namespace:
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          default: default
        request:
          $ref: '#/components/schemas/Wanted'
        count:
          type: integer
          minimum: 1
          maximum: 1000
          default: 1
        pool:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
        dryRun:
          type: boolean
          default: false
      required:
      - id
      - request
      additionalProperties: false
    ExpandReply:
      title: ExpandReply
      type: object
      properties:
        id:
          type: string
        nodes:
          type: array
          items:
            $ref: '#/components/schemas/BoughtNode'
        unserved:
          type: integer
        reason:
          type: string
      required:
      - id
      - nodes
      - unserved
      - reason
    BoughtNode:
      title: BoughtNode
      type: object
      properties:
        name:
          type: string
        pool:
          type: string
        nodeClass:
          type: string
        instanceType:
          type: string
        costPerHour:
          type: number
        phase:
          $ref: '#/components/schemas/Phase'
        node:
          type: string
        message:
          type: string
      required:
      - name
      - pool
      - nodeClass
      - instanceType
      - costPerHour
      - phase
      - node
      - message
    Phase:
      title: Phase
      enum:
      - Draining
      - Failed
      - Launching
      - Pending
      - Ready
      - Removing
    NodesRequest:
      title: NodesRequest
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
        pool:
          anyOf:
          - type: string
            maxLength: 253
            minLength: 1
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    NodesReply:
      title: NodesReply
      type: object
      properties:
        paused:
          type: boolean
        items:
          type: array
          items:
            $ref: '#/components/schemas/BoughtNode'
        next:
          type: string
      required:
      - paused
      - items
      - next
    CostRequest:
      title: CostRequest
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 500
          default: 200
        cursor:
          type: string
          default: ''
        by:
          enum:
          - namespace
          - node
          - pool
          - workload
          default: namespace
        namespace:
          anyOf:
          - type: string
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    CostReply:
      title: CostReply
      type: object
      properties:
        since:
          type: string
        items:
          type: array
          items:
            $ref: '#/components/schemas/CostRow'
        next:
          type: string
      required:
      - since
      - items
      - next
    CostRow:
      title: CostRow
      type: object
      properties:
        name:
          type: string
        namespace:
          type: string
        now:
          $ref: '#/components/schemas/Rates'
        spent:
          $ref: '#/components/schemas/Spent'
      required:
      - name
      - namespace
      - now
      - spent
    Rates:
      title: Rates
      type: object
      properties:
        costPerHour:
          type: number
        gpus:
          type: number
        vramGiB:
          type: number
        tflops:
          type: number
      required:
      - costPerHour
      - gpus
      - vramGiB
      - tflops
    Spent:
      title: Spent
      type: object
      properties:
        cost:
          type: number
        gpuHours:
          type: number
        vramGiBHours:
          type: number
        tflopsHours:
          type: number
      required:
      - cost
      - gpuHours
      - vramGiBHours
      - tflopsHours
