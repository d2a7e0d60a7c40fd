"""Which nodes to buy for waiting pods, and which can be given up."""
