"""gpuweave shares Kubernetes GPUs by the fraction."""
