"""A real control plane on loopback, with simulated machines."""
