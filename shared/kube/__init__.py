"""The Kubernetes client, informer and Lease loop."""
