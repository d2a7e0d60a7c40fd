apiVersion: v1
kind: ConfigMap
metadata:
  name: gpuweave-card-models
  namespace: {{ .Release.Namespace }}
data:
  {{- range $model, $tflops := .Values.cardModels }}
  {{ regexReplaceAll "[^A-Za-z0-9]+" $model "-" | quote }}: {{ $tflops | quote }}
  {{- end }}
