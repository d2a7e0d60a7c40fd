apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gpuweave
webhooks:
  - name: pods.gpuweave.io
    admissionReviewVersions: [v1]
    clientConfig:
      {{- include "gpuweave.webhookClient" . | nindent 6 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    # No namespace or label excuses a pod that names our scheduler, or it could forge its request.
    # The last clause catches misspelt keys, and spares the pods that must start in an outage.
    matchConditions:
      - name: is-ours
        expression: >-
          object.spec.?schedulerName.orValue('') == 'gpuweave' ||
          [object.metadata.?annotations.orValue({}), object.metadata.?labels.orValue({})].exists(keys,
            size(keys) > 0 && {{ include "gpuweave.requestKeys" . }}.exists(key, key in keys)) ||
          (request.namespace != '{{ .Release.Namespace }}' &&
            object.metadata.?labels[?'gpuweave.io/enabled'].orValue('') != 'false' &&
            {{ include "gpuweave.scannableAnnotations" . }}.exists(key,
              key.startsWith('gpuweave.io/') && key != 'gpuweave.io/traceparent'))
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
  - name: ephemeral-containers.gpuweave.io
    admissionReviewVersions: [v1]
    clientConfig:
      {{- include "gpuweave.webhookClient" . | nindent 6 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/ephemeralcontainers]
    matchConditions:
      - name: is-ours
        expression: oldObject.spec.schedulerName == 'gpuweave'
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
