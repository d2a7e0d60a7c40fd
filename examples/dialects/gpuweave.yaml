# Gets a quarter of one card's memory and compute, in any namespace.
apiVersion: v1
kind: Pod
metadata:
  name: gpuweave
  annotations:
    gpuweave.io/share: "25%"
spec:
  containers:
    - name: main
      image: nvidia/cuda:12.6.3-base-ubuntu24.04
      command: [sleep, infinity]
