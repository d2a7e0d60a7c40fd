# Gets 256 MiB of one card, and reserves no compute.
# Needs a namespace labelled gpuweave.io/enabled=true.
apiVersion: v1
kind: Pod
metadata:
  name: elastic-gpu
spec:
  containers:
    - name: main
      image: nvidia/cuda:12.6.3-base-ubuntu24.04
      command: [sleep, infinity]
      resources:
        limits:
          elasticgpu.io/gpu-memory: 256
