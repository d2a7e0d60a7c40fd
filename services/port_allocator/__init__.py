"""port-allocator: host ports, by node and across the cluster."""
