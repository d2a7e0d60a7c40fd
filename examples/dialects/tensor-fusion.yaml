# Gets 4 GiB and 13 TFLOPS of one card, and may use up to 26 TFLOPS.
# Needs a namespace labelled gpuweave.io/enabled=true.
apiVersion: v1
kind: Pod
metadata:
  name: tensor-fusion
  labels:
    tensor-fusion.ai/enabled: "true"
  annotations:
    tensor-fusion.ai/is-local-gpu: "true"
    tensor-fusion.ai/inject-container: main
    tensor-fusion.ai/vram-request: 4Gi
    tensor-fusion.ai/vram-limit: 4Gi
    tensor-fusion.ai/tflops-request: "13"
    tensor-fusion.ai/tflops-limit: "26"
spec:
  containers:
    - name: main
      image: nvidia/cuda:12.6.3-base-ubuntu24.04
      command: [sleep, infinity]
