# Gets 5 GiB and 30% of the compute of one card.
# Needs a namespace labelled gpuweave.io/enabled=true.
apiVersion: v1
kind: Pod
metadata:
  name: qgpu
spec:
  containers:
    - name: main
      image: nvidia/cuda:12.6.3-base-ubuntu24.04
      command: [sleep, infinity]
      resources:
        limits:
          tke.cloud.tencent.com/qgpu-core: 30
          tke.cloud.tencent.com/qgpu-memory: 5
