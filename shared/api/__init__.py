"""Structs: custom resources, bus messages, and the Kubernetes fields that we read."""
