# Gets 3,000 MiB and 30% of the compute on each of two cards, neither of them a V100.
# Needs a namespace labelled gpuweave.io/enabled=true.
apiVersion: v1
kind: Pod
metadata:
  name: hami
  annotations:
    nvidia.com/nouse-gputype: V100
spec:
  containers:
    - name: main
      image: nvidia/cuda:12.6.3-base-ubuntu24.04
      command: [sleep, infinity]
      resources:
        limits:
          nvidia.com/gpu: 2
          nvidia.com/gpumem: 3000
          nvidia.com/gpucores: 30
