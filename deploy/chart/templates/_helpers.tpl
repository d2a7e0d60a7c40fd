{{/* The keys with which a user asks for something, as a CEL list. */}}
{{- define "gpuweave.requestKeys" -}}
{{- $served := "share vram-request vram-limit tflops-request tflops-limit gpu-count gpu-model inject-container gang gang-size qos" -}}
{{- $reserved := "gpupool workload-profile enabled-replicas host-port port-name dpu egpu" -}}
['gpuweave.io/{{ printf "%s %s" $served $reserved | replace " " "', 'gpuweave.io/" }}']
{{- end }}

{{/* CEL: the annotation `key` is part of a grant. */}}
{{- define "gpuweave.isGrantKey" -}}
(key == 'gpuweave.io/allocation' || key == 'gpuweave.io/fence' || key.contains('.env.gpuweave.io/'))
{{- end }}

{{/*
CEL: the annotations of a pod that may not be ours, to look through. Metering makes a very long
loop slow and then an error, which would block that pod, so an absurd number counts as none.
*/}}
{{- define "gpuweave.scannableAnnotations" -}}
(size(object.metadata.?annotations.orValue({})) > 1000 ? {} : object.metadata.?annotations.orValue({}))
{{- end }}

{{/* CEL: the call is not gpu-allocator's. */}}
{{- define "gpuweave.notAllocator" -}}
request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gpuweave-gpu-allocator'
{{- end }}

{{/* How the API server reaches the webhook. The webhook writes the caBundle itself. */}}
{{- define "gpuweave.webhookClient" -}}
{{- if .Values.webhook.url -}}
url: {{ printf "%s/mutate" (trimSuffix "/" .Values.webhook.url) | quote }}
{{- else -}}
service: {name: gpuweave-webhook, namespace: {{ .Release.Namespace | quote }}, path: /mutate}
{{- end }}
{{- end }}
