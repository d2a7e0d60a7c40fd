"""dpu-selector: which DPU serves a node."""
