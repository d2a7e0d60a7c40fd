"""The differential test: do gpuweave and kube-scheduler agree on which nodes a pod fits?"""
