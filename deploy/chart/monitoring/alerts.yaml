# The alerts, by the part of the chart that they need. templates/monitoring.yaml leaves out those
# of a part that is switched off, and adds GpuweaveServiceDown for each part that is on.
all:
- alert: GpuweaveReplicaDown
  expr: up{job="gpuweave"} == 0
  for: 15m
  severity: warning
  summary: The {{ $labels.component }} pod {{ $labels.pod }} does not answer.
  description: >-
    Run `kubectl -n {{ $labels.namespace }} describe pod {{ $labels.pod }}` and read its log.
    If the pod is well, a NetworkPolicy keeps Prometheus out.
- alert: GpuweaveNoLeader
  expr: >-
    count by (component) (up{job="gpuweave", component!~"webhook|node-agent|nats"} == 1)
    unless on (component) gpuweave_leader{job="gpuweave"} == 1
  for: 5m
  severity: critical
  summary: "{{ $labels.component }} runs, but no replica leads, so it does no work."
  description: >-
    A replica leads once it has reached NATS and the API server, and holds the Lease
    gpuweave-{{ $labels.component }}. Its log says what it waits for. Run `gpuweave doctor`.
- alert: GpuweaveBusUnreachable
  expr: count by (job) (gpuweave_bus_connected{job="gpuweave"} == 0)
  for: 5m
  severity: critical
  summary: "{{ $value }} replicas have lost NATS. New GPU pods may wait, and claims may expire."
  description: >-
    Check the NATS pods and their volumes, or your own NATS. `gpuweave doctor` checks the
    credentials and the certificate.
- alert: GpuweaveBusRequestsFailing
  expr: >-
    sum by (component, subject)
    (rate(gpuweave_bus_requests_total{job="gpuweave", code=~"internal|timeout|busy"}[5m]))
    / sum by (component, subject) (rate(gpuweave_bus_requests_total{job="gpuweave"}[5m])) > 0.05
  for: 10m
  severity: warning
  summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.subject }} fail."
  description: >-
    Read the log of {{ $labels.component }}. For the code busy, slow the caller down. For timeout,
    check the disks of NATS and the API server's latency.

nats:
- alert: GpuweaveBusCertificateExpiring
  expr: >-
    min by (job) (gpuweave_bus_certificate_expiry_timestamp_seconds{job="gpuweave"} > 0)
    - time() < 7 * 86400
  for: 1h
  severity: warning
  summary: The certificate of NATS expires in {{ $value | humanizeDuration }}.
  description: >-
    It should have been renewed by now. The log of the bus-keeper container in the NATS pods says
    why it was not. Once it expires, no service can connect.

webhook:
- alert: GpuweaveAdmissionFailing
  expr: sum by (job) (rate(gpuweave_admission_seconds_count{job="gpuweave", outcome="failed"}[5m])) > 0
  for: 10m
  severity: critical
  summary: GPU pods are refused through no fault of their own.
  description: >-
    `kubectl get events -A --field-selector reason=FailedCreate` shows the refusals, which name
    the service that did not answer. Start that service, or read the webhook's log.
- alert: GpuweaveAdmissionSlow
  expr: >-
    histogram_quantile(0.99, sum by (le)
    (rate(gpuweave_admission_seconds_bucket{job="gpuweave", outcome!="failed"}[5m]))) >= 1
  for: 15m
  severity: warning
  summary: One GPU pod in a hundred takes over a second to admit.
  description: >-
    A slow pod's trace shows which service it waited for. If none, give the webhook more CPU or
    more replicas.
- alert: GpuweaveWebhookCertificateExpiring
  expr: >-
    min by (job) (gpuweave_webhook_certificate_expiry_timestamp_seconds{job="gpuweave"} > 0)
    - time() < 7 * 86400
  for: 1h
  severity: warning
  summary: The webhook's certificate expires in {{ $value | humanizeDuration }}.
  description: >-
    It should have been renewed by now. The webhook's log says why it cannot write the Secret
    gpuweave-webhook-tls or its caBundle. Once it expires, every GPU pod is refused.

gpu-allocator:
- alert: GpuweaveBindsFailing
  expr: >-
    sum by (job) (rate(gpuweave_binds_total{job="gpuweave", result="undone"}[5m]))
    / sum by (job) (rate(gpuweave_binds_total{job="gpuweave"}[5m])) > 0.5
  for: 15m
  severity: critical
  summary: Most of gpu-allocator's decisions are undone before the pod is bound.
  description: >-
    Its log gives the cause. Look for an admission policy that refuses Bindings, and for a
    JetStream store that is full or has lost its quorum.
- alert: GpuweaveLedgerRepaired
  expr: sum by (kind) (increase(gpuweave_ledger_repairs_total{job="gpuweave"}[1h])) > 0
  for: 1m
  severity: warning
  summary: gpu-allocator has repaired its ledger ({{ $labels.kind }}) in the last hour.
  description: >-
    `kubectl get events -A --field-selector reason=LedgerRepaired` names the pods and nodes. For
    a key, check the volumes of NATS. For a pod, check what stands between gpu-allocator and the
    API server, and run `gpuweave doctor`, which finds a card that was overfilled meanwhile.
- alert: GpuweaveLedgerAuditsFailing
  expr: >-
    sum by (job) (increase(gpuweave_ledger_audits_total{job="gpuweave", result="failed"}[30m]))
    / sum by (job) (increase(gpuweave_ledger_audits_total{job="gpuweave"}[30m])) > 0.5
  for: 30m
  severity: warning
  summary: Most audits of the ledger fail, so a difference would go unrepaired.
  description: >-
    The log of gpu-allocator says whether the API server refuses its list of pods, or the store
    does not answer.
- alert: GpuweavePodWaitingLong
  expr: max by (job) (gpuweave_longest_wait_seconds{job="gpuweave"}) > 3600
  for: 5m
  severity: info
  summary: A GPU pod has waited for {{ $value | humanizeDuration }}.
  description: >-
    `gpuweave top` lists the pods that wait, and `gpuweave explain POD` says what would make one
    fit.

quota:
- alert: GpuweaveQuotaNearlyFull
  expr: max by (namespace, quota) (gpuweave_quota_alert{job="gpuweave"}) == 1
  for: 15m
  severity: info
  summary: The quota {{ $labels.namespace }}/{{ $labels.quota }} has reached its threshold.
  description: >-
    Pods beyond it will wait. `gpuweave top -n {{ $labels.namespace }}` shows who holds what.
    Free some, or raise the quota.

port-allocator:
- alert: GpuweaveClusterPortsExhausted
  expr: min by (job) (gpuweave_cluster_ports_unheld{job="gpuweave"}) == 0
  for: 5m
  severity: warning
  summary: Every cluster-wide host port is held, so requests for one are refused.
  description: >-
    `gpuweave request ports.list '{}'` lists the holders. Release some, or widen
    GPUWEAVE_CLUSTER_PORTS.

node-agent:
- alert: GpuweaveCardFailed
  expr: max by (node, gpu) (gpuweave_card_failed{job="gpuweave"}) == 1
  for: 1m
  severity: warning
  summary: The card {{ $labels.gpu }} on {{ $labels.node }} has failed, and takes no new pod.
  description: >-
    `kubectl describe gpunode {{ $labels.node }}` gives the Xid. Reset or replace the card, then
    set its `healthy` to true.
- alert: GpuweaveDriverFailed
  expr: max by (node) (gpuweave_driver_failed{job="gpuweave"}) == 1
  for: 15m
  severity: warning
  summary: The driver on {{ $labels.node }} cannot be read, so the node takes no new GPU pod.
  description: >-
    `kubectl describe gpunode {{ $labels.node }}` gives NVML's error. Check the driver's pod, or
    reboot the node.

node-expander:
- alert: GpuweaveNodeLaunchesFailing
  expr: count by (pool) (gpuweave_node_claim{job="gpuweave", phase="Failed"})
  for: 30m
  severity: warning
  summary: Nodes bought for the pool {{ $labels.pool }} keep failing.
  description: >-
    `kubectl describe gpunodeclaims` gives the reasons. Correct the offer or Karpenter's node
    class, or add offers if the cloud is sold out.
- alert: GpuweaveNodeRemovalStuck
  expr: max by (claim, pool) (gpuweave_node_claim{job="gpuweave", phase="Removing"})
  for: 1h
  severity: warning
  summary: The bought node of {{ $labels.claim }} does not go, and may still be billed.
  description: >-
    `kubectl describe nodeclaim {{ $labels.claim }}` shows what Karpenter waits for. It is often
    a pod with a disruption budget.
