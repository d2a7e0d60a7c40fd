apiVersion: v2
name: gpuweave
description: Shares Kubernetes GPUs by the fraction.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
