# These join the built-in roles: what `view` may do, so may `edit` and `admin`. Quotas and EGPUs
# hand out the fleet, so no role of a namespace may write them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [gpuweave.io]
    resources: [workloadprofiles, gpuresourcequotas, egpus, gpuworkloads, gpuconnections]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuweave-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [gpuweave.io]
    resources: [workloadprofiles]
    verbs: [create, update, patch, delete, deletecollection]
  # The controller creates a GPUWorkload's pods, so writing one is as good as creating pods.
  - apiGroups: [gpuweave.io]
    resources: [gpuworkloads]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [gpuweave.io]
    resources: [gpuworkloads/scale]
    verbs: [get, update, patch]
