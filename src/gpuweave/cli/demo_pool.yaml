apiVersion: gpuweave.io/v1alpha1
kind: GPUNodeClass
metadata: {name: cloud}
spec:
  karpenter:
    nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
  offers:
  - {instanceType: l4-small, gpuModel: NVIDIA L4, gpuCount: 1, vramMiB: 23034, cpu: "4", memory: 16Gi, costPerHour: "0.80"}
  - {instanceType: l4-large, gpuModel: NVIDIA L4, gpuCount: 4, vramMiB: 23034, cpu: "16", memory: 64Gi, costPerHour: "2.90"}
---
apiVersion: gpuweave.io/v1alpha1
kind: GPUPool
metadata: {name: burst}
spec:
  provisioning: {nodeClasses: [cloud], maxNodes: 4}
  compaction: {idleFor: 1s}
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {gpuweave.io/share: "0.5", gpuweave.io/gpupool: burst}
spec:
  containers: [{name: main, image: render}]
