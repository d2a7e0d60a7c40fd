apiVersion: apps/v1
kind: Deployment
metadata: {name: chat}
spec:
  replicas: 6
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
      annotations: {gpuweave.io/share: 25%, gpuweave.io/gpu-model: A10}
    spec:
      containers: [{name: main, image: chat}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: finetune}
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations: {gpuweave.io/share: "0.5", gpuweave.io/gpu-model: A100}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: finetune, command: [sleep, "4"]}]
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  annotations: {gpuweave.io/vram-request: 30Gi}
spec:
  containers: [{name: main, image: notebook}]
---
apiVersion: v1
kind: Pod
metadata:
  name: embedder
  annotations: {gpuweave.io/tflops-request: "20", gpuweave.io/gpu-model: T4}
spec:
  containers: [{name: main, image: embedder}]
---
# Submitted last: it needs all four A100s to itself.
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  annotations: {gpuweave.io/share: "1", gpuweave.io/gpu-count: "4"}
spec:
  containers: [{name: main, image: trainer}]
