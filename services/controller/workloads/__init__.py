"""GPUWorkloads and GPUConnections: worker pods, and the links of clients to them."""
