# Gets one whole card, to itself.
# Needs a namespace labelled gpuweave.io/enabled=true.
apiVersion: v1
kind: Pod
metadata:
  name: plain
spec:
  containers:
    - name: main
      image: nvidia/cuda:12.6.3-base-ubuntu24.04
      command: [sleep, infinity]
      resources:
        limits:
          nvidia.com/gpu: 1
